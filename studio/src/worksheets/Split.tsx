import { type PointerEvent, type ReactNode, useState } from "react";

const STEPS: Readonly<Record<string, number>> = { ArrowUp: -5, ArrowDown: 5 };

/** Two panes, with a line between them that the mouse and the arrow keys move. */
export function Split({ top, bottom }: { top: ReactNode; bottom: ReactNode }): ReactNode {
  const [percent, setPercent] = useState(34);
  const move = (wanted: number): void => setPercent(Math.round(Math.max(10, Math.min(85, wanted))));
  const drag = ({ currentTarget, pointerId, clientY }: PointerEvent<HTMLElement>): void => {
    const area = currentTarget.parentElement?.getBoundingClientRect();
    if (area && currentTarget.hasPointerCapture(pointerId)) {
      move(((clientY - area.top) / area.height) * 100);
    }
  };
  return (
    <div className="split" style={{ gridTemplateRows: `${percent}% auto minmax(0, 1fr)` }}>
      {top}
      <hr
        tabIndex={0}
        aria-label="Height of the editor"
        aria-valuenow={percent}
        onPointerDown={(event) => event.currentTarget.setPointerCapture(event.pointerId)}
        onPointerMove={drag}
        onKeyDown={(event) => move(percent + (STEPS[event.key] ?? 0))}
      />
      {bottom}
    </div>
  );
}
