// Hooks for injecting bugs. tsconfig.json includes this directory's injected-bug tests, so renaming a hooked member is a
// compile error. Each hook also throws at run time if its member does not exist.
import type { DiskFile, OpenMode } from '../../../src/disk/disk.ts';
import type { FaultInjector } from '../../../src/tools/simulator/run.ts';

type MethodName<T> = { [Name in keyof T]: T[Name] extends (...args: never[]) => unknown ? Name : never }[keyof T];

function assertHasMember(target: object, name: PropertyKey): void {
  if (!(name in target)) throw new Error(`cannot hook ${String(name)}: the target has no such member`);
}

/** Assigns `value` to the existing property `name` of `target`, even if it is `readonly`. */
export function setProperty<T extends object, Name extends keyof T>(target: T, name: Name, value: T[Name]): void {
  assertHasMember(target, name);
  target[name] = value;
}

/** Replaces method `name` of `target` with the result of `wrap`, which receives the original bound to `target`. */
export function wrapMethod<T extends object, Name extends MethodName<T>>(
  target: T,
  name: Name,
  wrap: (original: T[Name]) => T[Name],
): void {
  assertHasMember(target, name);
  target[name] = wrap((target[name] as () => unknown).bind(target) as T[Name]);
}

/** Makes property `name` of `target` return the result of `get`, and passes assignments to `set`. */
export function overrideProperty<T extends object, Name extends keyof T>(
  target: T,
  name: Name,
  get: () => T[Name],
  set?: (value: T[Name]) => void,
): void {
  assertHasMember(target, name);
  Object.defineProperty(target, name, { get, set });
}

interface OpenedFile {
  readonly file: DiskFile;
  readonly name: string;
  readonly mode: OpenMode;
}

/** Calls `getOverrides` for each opened file. The methods that it returns replace those of the file. */
export function injectIntoFiles(getOverrides: (opened: OpenedFile) => Partial<DiskFile> | false): FaultInjector {
  return {
    beforeFirstStart: ({ disk }) =>
      wrapMethod(disk, 'open', (open) => async (name, mode) => {
        const file = await open(name, mode);
        const overrides = getOverrides({ file, name, mode }) || {};
        for (const method of Object.keys(overrides)) assertHasMember(file, method);
        return { ...file, ...overrides };
      }),
  };
}
