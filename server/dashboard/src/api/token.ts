/** The token stays with its tab, and is in no address for longer than it takes to read it. */
import { useSyncExternalStore } from "react";

const KEY = "apple.token";
const LINK = "#token=";

let state: { token: string | null; refusal?: string } = { token: sessionStorage.getItem(KEY) };
const listeners = new Set<() => void>();

function change(next: typeof state) {
  state = next;
  if (next.token) sessionStorage.setItem(KEY, next.token);
  else sessionStorage.removeItem(KEY);
  for (const listener of listeners) listener();
}

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export const currentToken = () => state.token;
export const useToken = () => useSyncExternalStore(subscribe, () => state);
export const signOut = (refusal?: string) => change({ token: null, refusal });

export function signIn(token: string) {
  // Anything else could not be sent in a header.
  if (/^[\x21-\x7e]+$/.test(token)) change({ token });
  else signOut("That is not a token. Copy it again, with nothing around it.");
}

export function takeTokenFromLink() {
  if (!location.hash.startsWith(LINK)) return;
  const token = location.hash.slice(LINK.length);
  history.replaceState(null, "", `${location.pathname}#/`);
  signIn(token);
}
