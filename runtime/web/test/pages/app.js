// What the browser tests drive. It keeps what it has seen in `sessionStorage`, across reloads.

import { Moorline } from "/moorline.js";

const app = {
  Moorline,
  getToken: () =>
    fetch("/token")
      .then((response) => response.text())
      .finally(() => app.tokens++),
  tokens: 0,
  seen: JSON.parse(sessionStorage.getItem("seen") ?? "[]"),
  states: [],
  errors: [],
  /** The outcome of each publish that this page has made or taken over, by its data. */
  outcomes: {},

  start(url, options) {
    app.client = new Moorline(url, {
      getToken: app.getToken,
      onState: (state) => app.states.push(state),
      onError: (error) => app.errors.push(error.code ?? error.kind),
      onRestored: ({ data, stored }) => app.track(data, stored),
      ...options,
    });
  },

  follow(channel, onMessage) {
    return app.client.subscribe(channel, {
      cursor: "tab",
      onMessage({ data }) {
        app.seen.push(data);
        return onMessage?.(data);
      },
    }).ready;
  },

  publish(channel, all, options) {
    return Promise.all(all.map((data) => app.track(data, app.client.publish(channel, data, options))));
  },

  async track(data, stored) {
    app.outcomes[data] = "pending";
    app.outcomes[data] = await stored.then(
      () => "stored",
      ({ kind }) => kind,
    );
  },
};
addEventListener("pagehide", () => sessionStorage.setItem("seen", JSON.stringify(app.seen)));
globalThis.app = app;
