import { useEffect } from 'preact/hooks';
import { TOAST_MS } from '../limits.ts';
import { Observable, useObservable } from '../state/observable.ts';

const latestToast = new Observable<{ text: string } | undefined>(undefined);

export function showToast(text: string): void {
  latestToast.set({ text });
}

export function Toast() {
  const message = useObservable(latestToast);
  useEffect(() => {
    const timer = setTimeout(() => latestToast.set(undefined), TOAST_MS);
    return () => clearTimeout(timer);
  }, [message]);
  return <div role="status">{message && <p class="toast">{message.text}</p>}</div>;
}
