import { Upload } from "lucide-react";
import { useState } from "react";
import { some } from "@/format";

type Props = { files: File[]; onChange: (files: File[]) => void; hint: string };

export function FileDrop({ files, onChange, hint }: Props) {
  const [isOver, setOver] = useState(false);
  return (
    <label
      className="drop"
      data-over={isOver}
      data-filled={files.length > 0}
      onDragOver={(event) => {
        event.preventDefault();
        setOver(true);
      }}
      onDragLeave={() => setOver(false)}
      onDrop={(event) => {
        event.preventDefault();
        setOver(false);
        onChange([...event.dataTransfer.files]);
      }}
    >
      <input
        type="file"
        multiple
        autoComplete="off" // or the tab’s history would keep the names, which become sources
        className="unseen"
        onChange={({ target }) => {
          onChange([...(target.files ?? [])]);
          target.value = ""; // or the same file, once corrected, could not be chosen again
        }}
      />
      <Upload />
      <strong>
        {some(
          files.map((file) => file.name),
          4,
        ) || "Drop files here, or choose them"}
      </strong>
      <span className="muted small">{files.length ? "Drop or choose others" : hint}</span>
    </label>
  );
}
