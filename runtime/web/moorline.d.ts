// The console imports the client from the gateway's `/moorline.js`. This gives that file its types.
export * from "./src/index.js";
