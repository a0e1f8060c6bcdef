// The ways out of the page: the clipboard, and files.

import { tell, tellFailure } from "./toasts";

export function copy(text: string): void {
  navigator.clipboard.writeText(text).then(() => tell("Copied"), tellFailure);
}

export function download(fileName: string, content: Blob): void {
  const link = document.createElement("a");
  // With this type, the address of a user's file is never a page of this server.
  link.href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  link.download = fileName;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
