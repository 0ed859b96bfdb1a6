// The answers of the HTTP API that the console reads. `/v1/openapi.json` describes every field.

/** @typedef {"healthy" | "soft_broken" | "hard_broken"} Health */
/** @typedef {Record<"opened" | "resumed" | "stored" | "duplicates" | "refused" | "delivered", number>} Totals */

/**
 * @typedef {object} Webhook
 * @property {string} name
 * @property {Health} backend
 * @property {number} lag
 * @property {number} delivered
 * @property {number} rejected
 * @property {number} failures
 */

/**
 * @typedef {object} NodeStats
 * @property {string} id
 * @property {string} version
 * @property {number} uptime_ms
 * @property {Health} store
 * @property {number} connections
 * @property {number} most_connections
 * @property {number} subscriptions
 * @property {Totals} totals
 * @property {{ bounds_ms: number[], counts: number[] }} commit_latency
 * @property {Webhook[]} webhooks
 */

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {"connected" | "idle" | "revoked"} state
 * @property {number} since_ms
 * @property {number} last_seq
 * @property {number} rights_for_ms
 */

/**
 * @typedef {object} Connection
 * @property {string} node
 * @property {string} session
 * @property {{ ms: number, measured: boolean } | null} rtt
 * @property {number} subscriptions
 * @property {string[]} channels
 */

/**
 * @typedef {object} Profile
 * @property {Session[]} sessions
 * @property {{ channel: string, name: string, offset: number, head: number }[]} cursors
 */

/** @typedef {{ offset: number, id?: string }} Position */

/**
 * @typedef {object} ChannelInfo
 * @property {Position} head
 * @property {number} oldest
 * @property {{ user: string | null, name: string, offset: number }[]} cursors
 */

/**
 * @typedef {object} Message
 * @property {number} offset
 * @property {string} id
 * @property {number} time
 * @property {string} [from]
 * @property {Record<string, string>} [headers]
 * @property {unknown} data
 */

/** @typedef {{ messages: Message[], gap?: { reason: string, position: Position } }} Page */
/** @typedef {{ users: number, sessions: number, members: { user: string, session: string }[] }} Presence */

/** @typedef {{ user: string, rights: string[], from: number }} Member */

export {};
