import { type ReactNode, useEffect, useId, useRef } from "react";

type Props = { title: string; onClose: () => void; action: ReactNode; children: ReactNode };

/** Cancel comes first, so that it has the focus and a stray Enter destroys nothing. */
export function Dialog({ title, onClose, action, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} className="card" aria-labelledby={heading} onClose={onClose}>
      <div className="stack">
        <h2 id={heading}>{title}</h2>
        {children}
        <div className="row">
          <button type="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          {action}
        </div>
      </div>
    </dialog>
  );
}
