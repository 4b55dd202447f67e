// Requests and subscriptions over core NATS, with large payloads in parts.

import { randomBytes } from "node:crypto";
import { connect, createInbox, headers } from "@nats-io/transport-node";

const FRAME_BYTES = 512 * 1024;
const BYTES_A_SECOND = 2 * 1024 * 1024;
const PART_HEADER = "Caseboard-Part";

/** An error with one of the protocol's codes. */
export class Refusal extends Error {
  constructor(code, detail) {
    super(detail);
    this.code = code;
  }
}

export const token = () => randomBytes(6).toString("hex");

export class Link {
  /** `urls` are joined by commas, and may hold `token@` or `user:password@`. */
  static async open(urls) {
    const servers = urls.split(",").map((url) => new URL(url));
    const [user, pass] = [servers[0].username, servers[0].password].map(decodeURIComponent);
    const link = new Link();
    link.nats = await connect({
      servers: servers.map((server) => server.host),
      ...(pass ? { user, pass } : user ? { token: user } : {}),
      ...(servers[0].protocol === "tls:" ? { tls: {} } : {}),
      maxReconnectAttempts: -1,
    });
    return link;
  }

  /** Call `receive(payload, message)` with each whole payload. */
  subscribe(subject, receive) {
    const unfinished = new Map();
    const callback = (error, message) => {
      if (error) return console.error(`cannot subscribe to ${subject}: ${error.message}`);
      const part = message.headers?.get(PART_HEADER);
      if (!part) return receive(message.string(), message);
      const [id, number, count] = part.split(" ");
      const parts = [...(unfinished.get(id) ?? []), message.data];
      unfinished.delete(id);
      if (Number(number) !== parts.length) return; // one was lost, and the whole will come again
      if (number === count) receive(Buffer.concat(parts).toString(), message);
      else unfinished.set(id, parts);
    };
    return this.nats.subscribe(subject, { callback });
  }

  /** One try. With no answer it throws `unavailable`. */
  async request(subject, request, seconds) {
    const payload = Buffer.from(JSON.stringify(request));
    const reply = createInbox();
    let inbox, alarm;
    try {
      return await new Promise((resolve, reject) => {
        const giveUp = () => reject(new Refusal("unavailable", `no answer on ${subject}`));
        alarm = setTimeout(giveUp, 1000 * (seconds + payload.length / BYTES_A_SECOND));
        // The server's "no responders" has no payload.
        inbox = this.subscribe(reply, (text) => (text ? resolve(JSON.parse(text)) : giveUp()));
        this.#publish(subject, payload, reply);
      });
    } finally {
      clearTimeout(alarm);
      inbox?.unsubscribe();
    }
  }

  #publish(subject, payload, reply) {
    const count = Math.ceil(payload.length / FRAME_BYTES);
    if (count === 1) return this.nats.publish(subject, payload, { reply });
    const id = token();
    for (let number = 1; number <= count; number++) {
      const part = headers();
      part.set(PART_HEADER, `${id} ${number} ${count}`);
      const bytes = payload.subarray((number - 1) * FRAME_BYTES, number * FRAME_BYTES);
      this.nats.publish(subject, bytes, { reply, headers: part });
    }
  }
}
