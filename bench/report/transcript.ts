import { clearProgress } from '../progress.ts';

/** Prints a suite's Markdown incrementally, and accumulates it in `text`. */
export class Transcript {
  text = '';

  print(lines: string): void {
    clearProgress();
    console.log(lines);
    this.text += `${lines}\n`;
  }
}
