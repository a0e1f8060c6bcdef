import { Copy } from "lucide-react";
import type { ReactNode } from "react";
import { IconButton } from "./Page";
import { copy } from "./transfer";

/** Characters that show nothing, or that turn the text around them, and so could disguise a statement. */
const UNSEEN = /((?![\n\t])[\p{Cc}\p{Cf}\u2028\u2029])/u;

function revealed(text: string): ReactNode[] {
  return text.split(UNSEEN).map((part, index) =>
    index % 2 === 0 ? (
      part
    ) : (
      // biome-ignore lint/suspicious/noArrayIndexKey: The parts of a text have no other identity.
      <mark key={index}>U+{part.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}</mark>
    ),
  );
}

/** A statement, a log or a setting, whole and with a button that copies it. */
export function Code({ text, label = "SQL" }: { text: string; label?: string }): ReactNode {
  return (
    <figure className="code-block" aria-label={label}>
      <pre>{revealed(text.replaceAll("\r\n", "\n"))}</pre>
      <IconButton icon={Copy} label="Copy the text" onClick={() => copy(text)} />
    </figure>
  );
}
