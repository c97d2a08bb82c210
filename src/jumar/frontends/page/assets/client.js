// The service's API. EventSource cannot send a token, so streams are read with fetch.

const SILENCE_MS = 45_000; // three of the service's keep-alives

/** A failed request. The status is 0 if the service could not be reached. */
class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

class ApiClient {
  #token;
  #onUnauthorized;

  constructor(token, onUnauthorized) {
    [this.#token, this.#onUnauthorized] = [token, onUnauthorized];
  }

  async json(path, body, extraHeaders) {
    const headers = { "content-type": "application/json", ...extraHeaders };
    const sent = body && { method: "POST", body: JSON.stringify(body), headers };
    return (await this.#request(path, { ...sent, signal: AbortSignal.timeout(SILENCE_MS) })).json();
  }

  /** Calls `onEvent(name, data)` for each whole frame after that event, until the stream ends. */
  async stream(id, after, signal, onEvent) {
    const silence = new AbortController();
    const watch = () => setTimeout(() => silence.abort(), SILENCE_MS);
    let timer = watch();
    try {
      const options = { headers: { "last-event-id": after }, signal: AbortSignal.any([signal, silence.signal]) };
      const { body } = await this.#request(`runs/${id}/events?markdown=true`, options);
      const reader = body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = "", read; !(read = await reader.read()).done; ) {
        clearTimeout(timer);
        timer = watch();
        const frames = (rest + read.value).split("\n\n");
        rest = frames.pop();
        for (const frame of frames) {
          const field = (name) => frame.split("\n").find((line) => line.startsWith(`${name}: `))?.slice(name.length + 2);
          const data = field("data");
          if (data) onEvent(field("event"), JSON.parse(data));
        }
      }
    } finally {
      clearTimeout(timer);
    }
  }

  async #request(path, { headers, ...options }) {
    const response = await fetch(`v1/${path}`, { ...options, headers: { ...headers, authorization: `Bearer ${this.#token}` } })
      .catch(() => Promise.reject(new ApiError(0, "The service cannot be reached.")));
    if (response.ok) return response;
    if (response.status === 401) this.#onUnauthorized();
    const body = await response.json().catch(() => null);
    throw new ApiError(response.status, body?.error?.message ?? `The service answered ${response.status}.`);
  }
}

/** A sleep between polls that can be woken early. */
class Sleeper {
  #wake = null;
  #woken = false;

  async sleep(milliseconds) {
    if (!this.#woken) await new Promise((resolve) => setTimeout((this.#wake = resolve), milliseconds));
    this.#woken = false;
  }

  wake() {
    this.#woken = true;
    this.#wake?.();
  }
}

