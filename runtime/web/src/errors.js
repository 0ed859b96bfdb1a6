// The one error class, and what the client does about each way in which a connection ends.

/**
 * Why a call failed. After any but `unknown` and `no-reply`, a publish is surely not stored.
 * @typedef {"invalid" | "refused" | "unknown" | "expired" | "aborted" | "full" | "no-reply"
 *   | "closed"} Failure
 */

/**
 * Why a connection, a session or the client ended.
 * @typedef {"transport" | "timeout" | "gateway" | "protocol" | "token" | "signed-out"
 *   | "data-lost" | "session-shared" | "suspended"} Cause
 */

/** Whatever the client throws, rejects with or reports. */
export class MoorlineError extends Error {
  name = "MoorlineError";

  /**
   * @param {Failure | Cause | "gap" | "storage"} kind
   * @param {string} message
   * @param {number} [code]
   * @param {unknown} [cause]
   */
  constructor(kind, message, code, cause) {
    super(message, cause === undefined ? {} : { cause });
    /** What went wrong. */
    this.kind = kind;
    /** The gateway's code, if the kind is `refused` or `gateway`. */
    this.code = code;
  }
}

/** @param {string} message */
export const invalid = (message) => new MoorlineError("invalid", message);

/** @param {string} message */
export const broken = (message) => new MoorlineError("protocol", `bad frame: ${message}`);

/** @param {import("./wire.js").Frame} frame An `error`. */
export const refusal = (frame) => new MoorlineError("refused", frame.msg, frame.code);

/** @param {MoorlineError} cause */
export const unknown = (cause) => new MoorlineError("unknown", `outcome unknown: ${cause.message}`, undefined, cause);

/** @param {MoorlineError} [cause] Absent if the application closed the client. */
export const closed = (cause) =>
  new MoorlineError("closed", cause?.message ?? "the client is closed", undefined, cause);

/** @param {AbortSignal} [signal] */
export const aborted = (signal) => new MoorlineError("aborted", "aborted", undefined, signal?.reason);

/**
 * @param {MoorlineError["kind"]} kind
 * @param {unknown} cause Anything that was thrown.
 */
export const wrap = (kind, cause) =>
  cause instanceof MoorlineError ? cause : new MoorlineError(kind, String(cause), undefined, cause);

/**
 * Whether trying again would end the same way.
 * @param {MoorlineError} cause
 */
export const isFinal = ({ kind, code = 0 }) =>
  kind === "signed-out" || [1002, 1003, 1007, 1009, 4400, 4403].includes(code);

/** @param {MoorlineError} cause */
export const endsSession = ({ kind, code }) =>
  kind === "data-lost" || kind === "session-shared" || code === 4409 || code === 4410;

/**
 * Whether another gateway might have done better. Codes from 4400 on concern the session.
 * @param {MoorlineError} cause
 */
export const blamesGateway = ({ kind, code }) =>
  code ? code < 4400 : kind === "transport" || kind === "timeout" || kind === "protocol";
