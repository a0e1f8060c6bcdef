import { X } from "lucide-react";
import { type ReactNode, useEffect, useId, useRef } from "react";
import { createPortal } from "react-dom";
import { IconButton } from "./Page";

interface DialogProps {
  title: string;
  onClose: () => void;
  shape?: "wide" | "drawer" | "palette";
  children: ReactNode;
}

/** The browser keeps the focus within it, and closes it with Escape. */
export function Dialog({ title, onClose, shape, children }: DialogProps): ReactNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  useEffect(() => {
    const opener = document.activeElement;
    dialog.current?.showModal();
    dialog.current?.querySelector<HTMLElement>("input, select, textarea, [data-first]")?.focus();
    return () => {
      if (opener instanceof HTMLElement && document.activeElement === document.body) {
        opener.focus();
      }
    };
  }, []);
  return createPortal(
    <dialog
      ref={dialog}
      className={shape}
      aria-labelledby={heading}
      onClose={(event) => event.target === dialog.current && onClose()}
    >
      <div className="row">
        <h2 id={heading}>{title}</h2>
        <div className="actions">
          <IconButton icon={X} label="Close" onClick={onClose} />
        </div>
      </div>
      {children}
    </dialog>,
    document.body,
  );
}
