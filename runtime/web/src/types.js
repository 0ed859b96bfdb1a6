// The types of the package's interface. Times are in milliseconds.

/** @import { MoorlineError } from "./errors.js" */
/** @import { Message, Signal } from "./wire.js" */

/**
 * `closed` and `failed` are final.
 * @typedef {"connecting" | "connected" | "disconnected" | "closed" | "failed"} State
 */

/**
 * @callback StateListener
 * @param {State} state
 * @param {MoorlineError} [cause] Comes with `disconnected` and `failed`.
 * @returns {void}
 */

/**
 * The last message seen. `{ offset: 0 }` is the start. Without `id`, the offset is believed.
 * @typedef {{ offset: number, id?: string | undefined }} Position
 */

/**
 * A publish that is durable.
 * @typedef {object} Stored
 * @property {number | undefined} offset Absent if the answer that told it was lost with a connection.
 * @property {string | undefined} id Likewise.
 * @property {boolean} duplicate Whether its key or its content had been stored before.
 */

/**
 * Messages that cannot be had.
 * @typedef {object} Gap
 * @property {string} channel
 * @property {"expired" | "reset"} reason Retention removed them, or the store lost its log.
 * @property {Position} position Delivery goes on after this.
 */

/** @typedef {{ user: string, session: string }} Member */

/**
 * Who is in a room now, and what has changed since the subscriber was last told.
 * @typedef {object} Presence
 * @property {number} users
 * @property {number} sessions
 * @property {Member[] | undefined} members Absent while the room is too large to list.
 * @property {Member[]} joined The first time, this is everybody.
 * @property {Member[]} left
 */

/**
 * A publish that an earlier page of this tab left unanswered, and that this client has taken over.
 * @typedef {object} Restored
 * @property {string} channel
 * @property {any} data
 * @property {string | undefined} key
 * @property {Promise<Stored>} stored Settles as its `publish` would have.
 */

/**
 * The most that a queue holds. `bytes` counts the characters of JSON.
 * @typedef {{ messages: number, bytes: number }} Bound
 */

/** @typedef {new (url: string) => { send(text: string): void, close(): void }} WebSocketClass */

/**
 * @typedef {object} Options
 * @property {() => string | null | PromiseLike<string | null>} getToken Gets a new token from your
 *   backend. If it throws, it is called again. `null` says that the user has signed out.
 * @property {WebSocketClass} [WebSocket] For a platform that has none.
 * @property {StateListener} [onState]
 * @property {(error: Error) => void} [onError] Gets what no caller is waiting for. Default: the console.
 * @property {(publish: Restored) => void} [onRestored]
 * @property {boolean | string} [persist] Whether the session and outbox outlive a reload, or a name
 *   to keep them under. Default: true.
 * @property {{ first?: number, cap?: number }} [backoff] Default: 100 ms, doubling up to 3 s.
 * @property {number} [maxRetries] Retries in a row after which the client fails. Default: no limit.
 * @property {number} [stableAfter] A connection that lasts this long resets both. Default: 10 s.
 * @property {number} [tokenTimeout] Default: 30 s.
 * @property {number} [connectTimeout] Default: 10 s.
 * @property {number} [helloTimeout] Default: 20 s.
 * @property {number} [heartbeat] Silence after which a heartbeat is sent. Default: 25 s.
 * @property {boolean} [probing] Whether to probe a link that owes an answer. Default: true.
 * @property {boolean} [prompt] Whether the gateway may probe this client likewise. Default: true.
 * @property {number} [redeliveryTimeout] Before a failed handler is tried again. Default: 5 s.
 * @property {number} [closeTimeout] How long `close` waits for answers. Default: 10 s.
 * @property {Partial<Bound>} [outbox] Publishes without an answer. Default: 10,000 or 16 MiB.
 * @property {Partial<Bound>} [unread] What a subscriber holds before it pauses. Default: 10,000 or 4 MiB.
 */

/**
 * @typedef {Required<Omit<Options, "onState" | "onRestored">> & Pick<Options, "onRestored">
 *   & { backoff: { first: number, cap: number }, outbox: Bound, unread: Bound }} Settings
 */

/**
 * @typedef {object} PublishOptions
 * @property {string} [key] An idempotency key, which makes it safe to repeat in another session.
 * @property {Record<string, string>} [headers] Delivered with the message.
 * @property {boolean} [raw] Says that `data` is JSON text, to be sent as it is.
 * @property {number} [ttl] After this long it is not sent for the first time.
 * @property {AbortSignal} [signal] Withdraws it if it has not been sent.
 */

/**
 * `timeout` is how long to wait for the reply. Default: 30 s.
 * @typedef {Omit<PublishOptions, "ttl"> & { timeout?: number }} CallOptions
 */

/**
 * @typedef {object} HistoryOptions
 * @property {number} [before] Only messages below this offset.
 * @property {number} [limit] Default: 100.
 * @property {AbortSignal} [signal]
 */

/**
 * Delivery starts `after` a position, else after the `cursor`, else with the `last` messages, else
 * with the next one stored.
 * @template [T=any]
 * @typedef {object} SubscribeOptions
 * @property {Position} [after]
 * @property {string} [cursor] The name under which the gateway keeps how far this user has got.
 * @property {number} [last]
 * @property {(message: Message<T>) => unknown} [onMessage] The next waits for a promise that it returns.
 * @property {(gap: Gap) => unknown} [onGap] Comes in order among the messages. Default: `onError`.
 * @property {(signal: Signal) => unknown} [onSignal]
 * @property {(presence: Presence) => unknown} [onPresence]
 * @property {(error: Error) => void} [onError] Gets what a handler threw, and what ended the
 *   subscription. Default: the client's.
 * @property {AbortSignal} [signal] Unsubscribes.
 */

/**
 * @template [T=any]
 * @typedef {AsyncIterable<Message<T>> & {
 *   readonly ready: Promise<{ position: Position, head: number }>,
 *   readonly position: Position | undefined,
 *   readonly presence: Presence | undefined,
 *   unsubscribe(): void,
 * }} Subscription
 */

export {};
