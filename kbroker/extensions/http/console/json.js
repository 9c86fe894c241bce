// JSON whose numbers stay as they were written. A double would round a 64-bit id.

const significantDigits = (text) => text.replace(/e.*|[-.]/gi, "").replace(/^0+|0+$/g, "");
const fitsDouble = (value, source) => Math.abs(value) <= Number.MAX_SAFE_INTEGER && significantDigits(String(value)) === significantDigits(source);

function parseKeeping(text, isPlain) {
  return JSON.parse(text, (_, value, { source }) => (typeof value !== "number" || isPlain(value, source) ? value : JSON.rawJSON(source)));
}

/** For users' text. A number that would be written back in any other way, even 1.0, becomes a `JSON.rawJSON`. */
export const parse = (text) => parseKeeping(text, (value, source) => String(value) === source);

/** For the API's replies, which pages calculate with. Only a number that no double holds becomes a `JSON.rawJSON`. */
export const parseReply = (text) => parseKeeping(text, fitsDouble);

export const stringify = (value, indent) => JSON.stringify(value, null, indent);
export const numberText = (value) => (JSON.isRawJSON(value) ? value.rawJSON : String(value));
