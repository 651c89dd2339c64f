// Text from a photo, a user or the server reaches the page only through `textContent`.

import * as api from "./api.js";
import * as picture from "./picture.js";
import { text } from "./strings.js";

const $ = (id) => document.getElementById(id);
const root = document.documentElement;

let photo = null; // its file, whether to keep it, and its reading once that is in
let question = null; // asked, and perhaps still waiting for a reading or a key
let answer = null;
let fault = null;
let status = null;
let work = new AbortController();

function render() {
  for (const node of document.querySelectorAll("[data-text]")) {
    node.textContent = text(node.dataset.text);
  }
  $("photo").alt = text("photo");
  $("language").lang = root.lang === "vi" ? "en" : "vi";
  $("status").textContent = status ? text(status) : "";
  $("error").hidden = !fault;
  const cause = fault?.message ? ` (${fault.message})` : "";
  $("error").textContent = fault ? text(fault.code) + cause : "";
  $("reading").hidden = !photo?.reading;
  $("result").hidden = !answer;
  $("answer").textContent = answer ? (answer.answer ?? text("noAnswer")) : "";
  if (answer) {
    const none = answer.answer === null;
    $("result").classList.toggle("none", none);
    $("asked").textContent = question;
    $("answer").lang = none ? root.lang : "vi";
    const percent = Math.round(100 * answer.confidence);
    $("confidence").textContent = none ? "" : `${text("confidence")}: ${percent}%`;
  }
  const evidence = answer?.evidence ?? [];
  picture.drawEvidence(evidence);
  photo?.reading?.lines.forEach((line, index) => {
    const used = evidence.some((item) => `${item.box}` === `${line.box}`);
    $("lines").children[index].classList.toggle("used", used);
  });
}

function listLines(reading) {
  const items = reading.lines.map((line, index) => {
    const item = document.createElement("li");
    item.textContent = line.text;
    item.onpointerenter = () => picture.point(index, true);
    item.onpointerleave = () => picture.point(index, false);
    return item;
  });
  $("lines").replaceChildren(...items);
  $("no-text").hidden = items.length > 0;
  picture.drawLines(reading);
}

/** Does what is left to do. A newer call takes over, so a slow reply never replaces a later one. */
async function proceed() {
  work.abort();
  const { signal } = (work = new AbortController());
  const step = async (name, promise) => {
    status = name;
    render();
    const result = await promise;
    signal.throwIfAborted();
    return result;
  };
  answer = fault = null;
  try {
    if (photo && !photo.reading) {
      const [reading] = await step("reading", Promise.all([upload(photo), photo.shown]));
      listLines((photo.reading = reading));
    }
    if (question && !photo) throw new api.Fault("noPhoto");
    if (question) answer = await step("answering", api.ask(photo, question, signal));
  } catch (error) {
    if (signal.aborted) return;
    if (error.code === "unauthorized") askForKey();
    else fault = error;
  }
  status = null;
  render();
  if (answer || fault) $(answer ? "result" : "error").scrollIntoView({ block: "nearest" });
}

/** A question that comes while the photo is on its way does not send it again. */
function upload(own) {
  own.upload ??= api.read(own.file, own.keep, own.replaced.signal).catch((error) => {
    own.upload = null;
    throw error;
  });
  return own.upload;
}

function take(file) {
  if (photo) question = null; // it was about the last photo
  photo?.replaced.abort();
  const replaced = new AbortController();
  photo = { file, replaced, keep: $("keep").checked, shown: picture.show(file, replaced.signal) };
  // On a phone, focus would raise the keyboard over the photo.
  if (matchMedia("(pointer: fine)").matches) $("question").focus();
  proceed();
}

function askForKey() {
  $("key-form").hidden = false;
  $("key").focus();
}

function complain(error) {
  fault = error;
  render();
}

function setLanguage(language) {
  root.lang = language;
  render();
}

$("ask-form").onsubmit = (event) => {
  event.preventDefault();
  question = $("question").value;
  proceed();
};
for (const button of $("suggestions").children) {
  button.onclick = () => {
    $("question").value = button.textContent;
    $("ask-form").requestSubmit();
  };
}
$("key-form").onsubmit = async (event) => {
  event.preventDefault();
  api.useKey($("key").value.trim());
  try {
    await api.checkAccess();
  } catch (error) {
    return complain(error.code === "unauthorized" ? new api.Fault("wrongKey") : error);
  }
  $("key-form").reset();
  $("key-form").hidden = true;
  $(photo ? "question" : "choose").focus();
  proceed();
};

$("choose").onclick = $("invitation").onclick = () => $("file").click();
$("shoot").onclick = () => $("camera").click();
for (const input of [$("file"), $("camera")]) {
  input.onchange = () => {
    if (input.files.length) take(input.files[0]);
    input.value = ""; // so that the same file can be chosen again
  };
}
document.addEventListener("paste", (event) => {
  const { files, types } = event.clipboardData;
  // Office programs put a picture of copied text beside the text itself.
  const typing = event.target.matches?.("input") && types.includes("text/rtf");
  if (files.length && !typing) {
    event.preventDefault();
    take(files[0]);
  }
});
document.ondragover = (event) => {
  event.preventDefault();
  root.classList.add("dragging");
};
document.ondragleave = () => root.classList.remove("dragging");
document.ondrop = (event) => {
  root.classList.remove("dragging");
  const [file] = event.dataTransfer.files;
  if (!file && event.target.matches?.("input")) return;
  event.preventDefault();
  if (file) take(file);
  else complain(new api.Fault("noFile"));
};

// The choice lives in the address, so it survives a reload and can be shared.
$("language").onclick = () => {
  setLanguage(root.lang === "vi" ? "en" : "vi");
  history.replaceState(null, "", `?lang=${root.lang}`);
};
const wanted = [new URLSearchParams(location.search).get("lang"), ...navigator.languages];
setLanguage(wanted.map((tag) => tag?.slice(0, 2)).find((tag) => ["vi", "en"].includes(tag)) ?? "en");
api.checkAccess().catch((error) => (error.code === "unauthorized" ? askForKey() : complain(error)));
