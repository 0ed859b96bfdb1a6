// Hooks for React 18 and later. All their work is done in effects, so they are safe on a server, and
// an effect that is run twice, as under StrictMode, opens nothing twice and shows nothing twice.

import { Moorline } from "moorline";
import { useCallback, useEffect, useInsertionEffect, useRef, useState, useSyncExternalStore } from "react";

/** @import { Options, Position, State, SubscribeOptions, Subscription } from "moorline" */

/**
 * A client that lasts as long as the component, or until `url` changes. It is `undefined` in the
 * first render, and while `url` is absent.
 * @param {string | readonly string[] | null | undefined} url
 * @param {Options} options Its functions may change at every render. The rest is read once.
 * @returns {Moorline | undefined}
 */
export function useMoorline(url, options) {
  const current = useCurrent(options);
  const urls = url ? JSON.stringify(url) : undefined;
  const [client, setClient] = useState(/** @type {Moorline | undefined} */ (undefined));
  useEffect(() => {
    if (!urls) return;
    const made = new Moorline(JSON.parse(urls), current());
    setClient(made);
    return () => {
      setClient(undefined);
      made.close();
    };
  }, [urls, current]);
  return client;
}

/**
 * The client's state, which renders the component again when it changes.
 * @param {Moorline | null | undefined} client
 * @returns {State}
 */
export function useConnectionState(client) {
  const watch = useCallback((/** @type {() => void} */ changed) => client?.watch(changed) ?? (() => {}), [client]);
  return useSyncExternalStore(watch, () => client?.state ?? "connecting", whileOnServer);
}

/**
 * Subscribes while the component is mounted and has both a client and a channel.
 * @template [T=any]
 * @param {Moorline | null | undefined} client
 * @param {string | null | undefined} channel
 * @param {SubscribeOptions<T>} options Its functions may change at every render. Where to start is
 *   read when the client, the channel or the cursor changes.
 */
export function useSubscription(client, channel, options) {
  const subscribe = useCallback(
    (/** @type {SubscribeOptions<T>} */ given) => (channel ? client?.subscribe(channel, given) : undefined),
    [client, channel],
  );
  useReader(subscribe, options);
}

/**
 * Likewise for the user's own inbox.
 * @template [T=any]
 * @param {Moorline | null | undefined} client
 * @param {SubscribeOptions<T>} options
 */
export function useInbox(client, options) {
  const subscribe = useCallback((/** @type {SubscribeOptions<T>} */ given) => client?.inbox(given), [client]);
  useReader(subscribe, options);
}

/** @returns {State} */
const whileOnServer = () => "connecting";

/**
 * @param {(options: SubscribeOptions) => Subscription | undefined} subscribe
 * @param {SubscribeOptions} options
 */
function useReader(subscribe, options) {
  const current = useCurrent(options);
  const { cursor } = options;
  // React may end an effect and run it again while the component keeps its state.
  const left = useRef(/** @type {{ subscribe: unknown, cursor: unknown, at: Position } | undefined} */ (undefined));
  useEffect(() => {
    const given = current();
    if (left.current?.subscribe === subscribe && left.current.cursor === cursor) given.after = left.current.at;
    /** @type {Subscription | undefined} */
    let subscription;
    try {
      subscription = subscribe(given);
    } catch (error) {
      // The owner of a client may close it while components still hold it.
      if (/** @type {import("moorline").MoorlineError} */ (error).kind !== "closed") throw error;
    }
    return () => {
      const at = subscription?.position;
      if (at) left.current = { subscribe, cursor, at };
      subscription?.unsubscribe();
    };
  }, [subscribe, cursor, current]);
}

/**
 * A function that never changes, and gives `options` with handlers that call those of the latest render.
 * @template {object} T
 * @param {T} options
 * @returns {() => T}
 */
function useCurrent(options) {
  const latest = useRef(/** @type {Record<string, any>} */ (options));
  useInsertionEffect(() => void (latest.current = options));
  return useCallback(() => {
    const given = { ...latest.current };
    for (const name in given) {
      if (given[name] && /^(on|get)[A-Z]/.test(name)) {
        given[name] = (/** @type {unknown[]} */ ...values) => latest.current[name]?.(...values);
      }
    }
    return /** @type {T} */ (given);
  }, []);
}
