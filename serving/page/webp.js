// Browsers follow EXIF rotation as the server does, except that Chromium ignores it in WebP.

const ORIENTATION_TAG = 0x0112;
// For each orientation that needs one, where the stored x and y axes point once upright.
const TURNS = {
  2: [-1, 0, 0, 1],
  3: [-1, 0, 0, -1],
  4: [1, 0, 0, -1],
  5: [0, 1, 1, 0],
  6: [0, 1, -1, 0],
  7: [0, -1, -1, 0],
  8: [0, -1, 1, 0],
};

/** An upright copy of a WebP that has a rotation, or else the file itself. */
export async function upright(file) {
  try {
    if ((await file.slice(8, 12).text()) !== "WEBP") return file;
    const bytes = await file.arrayBuffer();
    const turn = TURNS[takeOrientation(bytes)];
    return turn ? await turned(await createImageBitmap(new Blob([bytes])), turn) : file;
  } catch {
    return file; // no EXIF, or a damaged file, which the server will name
  }
}

/** Reads the tag and resets it, so that a browser which follows it does not turn twice. */
function takeOrientation(bytes) {
  const view = new DataView(bytes);
  const name = (at) => String.fromCharCode(...new Uint8Array(bytes, at, 4));
  let chunk = 12;
  while (name(chunk) !== "EXIF") chunk += 8 + 2 * Math.ceil(view.getUint32(chunk + 4, true) / 2);
  const tiff = chunk + (name(chunk + 8) === "Exif" ? 14 : 8);
  const little = name(tiff).startsWith("II");
  const table = tiff + view.getUint32(tiff + 4, little);
  for (let entry = 0; entry < view.getUint16(table, little); entry++) {
    const at = table + 2 + 12 * entry;
    if (view.getUint16(at, little) === ORIENTATION_TAG) {
      const orientation = view.getUint16(at + 8, little);
      view.setUint16(at + 8, 1, little);
      return orientation;
    }
  }
}

function turned(bitmap, turn) {
  const { width, height } = bitmap;
  const canvas = turn[0] ? new OffscreenCanvas(width, height) : new OffscreenCanvas(height, width);
  const pen = canvas.getContext("2d");
  pen.setTransform(...turn, canvas.width / 2, canvas.height / 2);
  pen.drawImage(bitmap, -width / 2, -height / 2);
  return canvas.convertToBlob();
}
