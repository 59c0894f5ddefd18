import { useLayoutEffect, useState } from 'preact/hooks';

export class Observable<T> extends EventTarget {
  value: T;

  constructor(value: T) {
    super();
    this.value = value;
  }

  set(value: T): void {
    if (value === this.value) return;
    this.value = value;
    this.dispatchEvent(new Event('change'));
  }
}

export function useObservable<T>(observable: Observable<T>): T {
  const [, setValue] = useState(observable.value);
  useLayoutEffect(() => {
    const updateValue = () => setValue(observable.value);
    updateValue();
    observable.addEventListener('change', updateValue);
    return () => observable.removeEventListener('change', updateValue);
  }, [observable]);
  return observable.value;
}
