/** A receipt is a DSSE envelope around an in-toto statement. */
import type { Shape } from "@/api/types";

const bytesOf = (base64: string) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));

export function receiptIn(envelope: Shape<"Envelope">): Shape<"Receipt"> {
  const statement: Shape<"Statement"> = JSON.parse(
    new TextDecoder().decode(bytesOf(envelope.payload)),
  );
  return statement.predicate;
}

/** Undefined where the browser cannot tell: it needs Ed25519, and HTTPS or a local address. */
export async function isSignedBy(envelope: Shape<"Envelope">, pem: string) {
  const key = await crypto.subtle
    ?.importKey("spki", bytesOf(pem.replace(/-----[A-Z ]+-----|\s/g, "")), "Ed25519", false, [
      "verify",
    ])
    .catch(() => undefined);
  if (!key) return undefined;
  const { payloadType, signatures } = envelope;
  const payload = bytesOf(envelope.payload);
  const signed = await new Blob([
    `DSSEv1 ${payloadType.length} ${payloadType} ${payload.length} `,
    payload,
  ]).arrayBuffer();
  const checks = signatures.map(({ sig }) =>
    crypto.subtle.verify("Ed25519", key, bytesOf(sig), signed),
  );
  return (await Promise.all(checks)).includes(true);
}
