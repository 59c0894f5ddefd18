/** Maps key, group and consumer numbers to names. A name is null if no remaining file records it. */
export class NameTable {
  /** Maps the number of a renamed key to its previous number, under which its groups were recorded. */
  readonly formerNumbers = new Map<number, number>();
  private readonly namesByNumber = new Map<string, string>();

  set(name: string, ...numbers: unknown[]): void {
    this.namesByNumber.set(numbers.join(), name);
  }

  getName(...numbers: unknown[]): string | null {
    return this.namesByNumber.get(numbers.join()) ?? null;
  }

  getMemberName(keyNumber: number, ...numbers: number[]): string | null {
    let name: string | null = null;
    for (let number: number | undefined = keyNumber; number && name === null; number = this.formerNumbers.get(number)) {
      name = this.getName(number, ...numbers);
    }
    return name;
  }
}
