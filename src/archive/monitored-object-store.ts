import { getErrorMessage } from '../base/errors.ts';
import { MANIFEST_NAME } from './manifest.ts';
import { MissingObjectError, type ObjectStore } from './object-store.ts';

export interface MonitoredObjectStore extends ObjectStore {
  /**
   * Returns the error of the last read, if it failed. Callers skip reads after a failure, so this method then starts a
   * background read to detect that the object store has recovered.
   */
  getLastError(): string | undefined;
}

/** Wraps `objectStore` and records the error of the last read. */
export function monitorObjectStore(objectStore: ObjectStore): MonitoredObjectStore {
  let lastError: string | undefined;
  let isChecking = false;
  const finishCheck = (): void => {
    isChecking = false;
  };
  const trackRead = async <T>(reading: Promise<T>): Promise<T> => {
    try {
      const result = await reading;
      lastError = undefined;
      return result;
    } catch (error) {
      lastError = error instanceof MissingObjectError ? undefined : getErrorMessage(error);
      throw error;
    }
  };
  return {
    url: objectStore.url,
    get: (name) => trackRead(objectStore.get(name)),
    read: (name, target, offset) => trackRead(objectStore.read(name, target, offset)),
    put: (name, bytes) => objectStore.put(name, bytes),
    putConditionally: (name, bytes, tag) => objectStore.putConditionally(name, bytes, tag),
    list: () => objectStore.list(),
    remove: (name) => objectStore.remove(name),
    getLastError() {
      if (lastError !== undefined && !isChecking) {
        isChecking = true;
        trackRead(objectStore.get(MANIFEST_NAME)).then(finishCheck, finishCheck);
      }
      return lastError;
    },
  };
}
