import { useState } from "react";

/** A form's values. `bind` gives the props that tie a control to one of them. */
export function useDraft<Draft extends object>(first: Draft, onEdit?: () => void) {
  const [draft, setDraft] = useState(first);
  function edit(changes: Partial<Draft>) {
    setDraft((before) => ({ ...before, ...changes }));
    onEdit?.();
  }
  const bind = <Name extends keyof Draft>(name: Name) => ({
    value: draft[name],
    onChange: (value: Draft[Name]) => edit({ [name]: value } as unknown as Partial<Draft>),
  });
  return { draft, edit, bind };
}

export type Drafting<Draft extends object> = ReturnType<typeof useDraft<Draft>>;
