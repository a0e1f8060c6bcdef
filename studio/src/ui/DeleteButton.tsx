import { Trash2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useWork } from "../state/useWork";
import { Dialog } from "./Dialog";
import { IconButton } from "./Page";
import { Failure } from "./States";

interface DeleteButtonProps {
  name: string;
  consequence: string;
  onConfirm: () => Promise<unknown>;
}

/** Asks before something is deleted that is no object of SQL, such as a file. */
export function DeleteButton({ name, consequence, onConfirm }: DeleteButtonProps): ReactNode {
  const [isOpen, setOpen] = useState(false);
  const { isBusy, error, start } = useWork();
  const close = (): void => setOpen(false);
  return (
    <>
      <IconButton icon={Trash2} label={`Delete ${name}`} onClick={() => setOpen(true)} />
      {isOpen && (
        <Dialog title={`Delete ${name}?`} onClose={close}>
          <p>{consequence}</p>
          {error && <Failure error={error} />}
          <div className="actions">
            <button type="button" data-first onClick={close}>
              Cancel
            </button>
            <button
              type="button"
              className="primary danger"
              disabled={isBusy}
              onClick={() => start(() => onConfirm().then(close))}
            >
              Delete
            </button>
          </div>
        </Dialog>
      )}
    </>
  );
}
