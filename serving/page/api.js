// Calls to the server. URLs are relative, so the page also works under a proxy's prefix.

export class Fault extends Error {
  constructor(code, message = "") {
    super(message);
    this.code = code;
  }
}

// In memory only: it goes when the tab does.
let key = "";

export function useKey(value) {
  key = value;
}

export function checkAccess() {
  return call("v1/access");
}

/** The photo's text. A server that has no room for the photo still reads it. */
export async function read(file, keep, signal) {
  try {
    return await call(`v1/images?store=${keep}`, file, signal, "application/octet-stream");
  } catch (fault) {
    if (keep && fault.code === "store_full") return read(file, false, signal);
    throw fault;
  }
}

/** Asks by id. The file goes again if the server did not keep it, or no longer has it. */
export async function ask({ file, keep, reading }, question, signal) {
  if (reading.stored) {
    const body = JSON.stringify({ image_id: reading.image_id, question });
    try {
      return await call("v1/answer", body, signal, "application/json");
    } catch (fault) {
      if (fault.code !== "unknown_image") throw fault;
    }
  }
  const form = new FormData();
  form.set("question", question);
  form.set("store", keep);
  form.set("image", file, "photo");
  return call("v1/answer", form, signal);
}

async function call(path, body, signal, type) {
  const headers = {
    ...(key && { Authorization: `Bearer ${key}` }),
    ...(type && { "Content-Type": type }),
  };
  const method = body ? "POST" : "GET";
  const reply = await fetch(path, { method, headers, body, signal }).catch(() => {
    throw new Fault("unreachable");
  });
  // A proxy's error page is not JSON.
  const content = await reply.json().catch(() => null);
  if (reply.ok && content) return content;
  const { code = "failed", message = `HTTP ${reply.status}` } = content?.error ?? {};
  throw new Fault(code, message);
}
