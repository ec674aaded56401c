// The args_sha256 of a tool call, as docs/tokens.md defines it.
import { createHash } from "node:crypto";

/** A JSON number as it was written, which a double may not hold. */
class Written {
  readonly text: string;
  constructor(text: string) {
    this.text = text;
  }
}

export type Exact = null | boolean | string | Written | Exact[] | { [name: string]: Exact };

/** Parses JSON without rounding its numbers. */
export function parseExact(text: string): Exact {
  return JSON.parse(text, (_name: string, value: unknown, context?: { source: string }): unknown =>
    typeof value === "number" ? new Written(context!.source) : value,
  );
}

export function argsSha256(args: Exact | undefined): string {
  const kept = Object.entries(args ?? {}).filter(([name]) => !/^__mateclaw_(token|user)__$/iu.test(name));
  return createHash("sha256").update(canonical(Object.fromEntries(kept))).digest("base64url");
}

function canonical(value: Exact): string {
  if (value instanceof Written) {
    const standard = String(Number(value.text));
    return magnitude(standard) === magnitude(value.text) ? standard : value.text;
  }
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const members = Object.keys(value).sort().map((name) => `${JSON.stringify(name)}:${canonical(value[name])}`);
  return `{${members.join(",")}}`;
}

/** Gives every spelling of one decimal the same text. */
function magnitude(number: string): string {
  const [mantissa, power = "0"] = number.replace(/^-/, "").split(/e/i);
  const [whole, fraction = ""] = mantissa.split(".");
  const digits = (whole + fraction).replace(/^0+/, "");
  let end = digits.length;
  while (digits[end - 1] === "0") end--;
  return end === 0 ? "0" : `${digits.slice(0, end)}e${Number(power) + digits.length - fraction.length}`;
}
