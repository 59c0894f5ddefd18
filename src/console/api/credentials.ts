import { Observable } from '../state/observable.ts';

/** The key includes the URL path, because daemons behind one proxy share an origin but not credentials. */
const STORAGE_KEY = `millrace.authorization:${location.pathname}`;

export const authorization = new Observable(sessionStorage.getItem(STORAGE_KEY));
export const mustSignIn = new Observable(false);

export function encodeBasicAuthorization(user: string, password: string): string {
  return `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)))}`;
}

export function storeAuthorization(header: string): void {
  sessionStorage.setItem(STORAGE_KEY, header);
  authorization.set(header);
  mustSignIn.set(false);
}

export function signOut(): void {
  sessionStorage.removeItem(STORAGE_KEY);
  authorization.set(null);
  mustSignIn.set(true);
}
