// The types of `/gateway.js`, which the backend makes: the gateway's address, and the client that it serves.
export * from "../../../runtime/web/src/index.js";
export const url: string;
