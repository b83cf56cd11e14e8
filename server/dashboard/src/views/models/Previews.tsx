import { useEffect, useRef } from "react";

const MOST = 10;

export function Previews({ files }: { files: File[] }) {
  const images = files.filter(({ type }) => type.startsWith("image/")).slice(0, MOST);
  return (
    <div className="row previews">
      {images.map((file) => (
        <Preview key={file.name} file={file} />
      ))}
    </div>
  );
}

/** On a canvas, which needs no address that the browser could keep. */
function Preview({ file }: { file: File }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  useEffect(() => {
    function draw(image: ImageBitmap) {
      if (!canvas.current) return;
      Object.assign(canvas.current, { width: image.width, height: image.height });
      canvas.current.getContext("bitmaprenderer")?.transferFromImageBitmap(image);
    }
    createImageBitmap(file).then(draw, () => {}); // the server says what is wrong with it
  }, [file]);
  return <canvas ref={canvas} role="img" aria-label={file.name} title={file.name} />;
}
