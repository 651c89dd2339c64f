// The photo, with boxes over it. Both are measured in pixels of the upright photo.

import { upright } from "./webp.js";

const [frame, photo, overlay, sketch, boxes, evidence, noPreview, invitation] = [
  "frame", "photo", "overlay", "sketch", "boxes", "evidence", "no-preview", "invitation",
].map((id) => document.getElementById(id));

/** Resolves once the photo is on show, or has proved to be in a format that the browser lacks. */
export async function show(file, replaced) {
  clear();
  const source = await upright(file);
  if (replaced.aborted) return;
  photo.src = URL.createObjectURL(source);
  const shown = await photo.decode().then(() => true, () => false);
  if (replaced.aborted) return;
  photo.hidden = !shown;
  if (shown) shape(photo.naturalWidth, photo.naturalHeight);
}

function clear() {
  URL.revokeObjectURL(photo.src);
  photo.removeAttribute("src");
  for (const layer of [sketch, boxes, evidence]) layer.replaceChildren();
  frame.hidden = noPreview.hidden = true;
  invitation.hidden = false;
}

export function drawLines({ width, height, lines }) {
  shape(width, height);
  boxes.replaceChildren(...lines.map((line) => polygon(line.box)));
  sketch.replaceChildren(...(photo.hidden ? lines.flatMap(redrawn) : []));
  noPreview.hidden = !photo.hidden;
}

export function drawEvidence(items) {
  // The dark halo keeps the outline visible on a sign of any colour.
  evidence.replaceChildren(
    ...items.map((item) => polygon(item.box, { class: "halo" })),
    ...items.map((item) => polygon(item.box)),
  );
}

export function point(index, on) {
  boxes.children[index].classList.toggle("pointed", on);
}

function shape(width, height) {
  frame.style.setProperty("--ratio", width / height);
  overlay.setAttribute("viewBox", `0 0 ${width} ${height}`);
  frame.hidden = false;
  invitation.hidden = true;
}

/** A line in its own place, slant and colours. */
function redrawn({ text, box, text_colour: ink, background_colour: board }) {
  const [[x, y], [rightX, rightY], , [bottomX, bottomY]] = box;
  const width = Math.hypot(rightX - x, rightY - y);
  const height = Math.hypot(bottomX - x, bottomY - y);
  const degrees = (Math.atan2(rightY - y, rightX - x) * 180) / Math.PI;
  const label = element("text", {
    transform: `translate(${x} ${y}) rotate(${degrees})`,
    x: 0.03 * width,
    y: 0.76 * height,
    "font-size": 0.68 * height,
    textLength: 0.94 * width,
    lengthAdjust: "spacingAndGlyphs",
    fill: `rgb(${ink})`,
  });
  label.textContent = text;
  return [polygon(box, { fill: `rgb(${board})` }), label];
}

function polygon(box, attributes = {}) {
  return element("polygon", { points: box.join(" "), ...attributes });
}

function element(tag, attributes) {
  const made = document.createElementNS(overlay.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}
