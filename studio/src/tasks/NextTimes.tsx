import type { ReactNode } from "react";
import * as quote from "../api/quoting";
import { query } from "../api/sql";
import { useLoad, useSettled } from "../state/useLoad";
import { Loaded } from "../ui/States";
import { Ago } from "../ui/Table";
import { scheduleText } from "./definition";

/** The server works out the times, so they are those at which the task will run. */
export function NextTimes({ schedule, timeZone }: { schedule: string; timeZone: string }): ReactNode {
  const sql = useSettled(
    `SET timezone = ${quote.text(timeZone.trim())};\n/* studio */ FROM schedule_times(${quote.text(scheduleText(schedule))}) LIMIT 5`,
  );
  return (
    <Loaded load={useLoad(sql, (signal) => query<"time">(sql, signal))}>
      {(times) => (
        <ol className="next-times" aria-label="Next times">
          {times.map(({ time }) => (
            <li key={time}>
              <code>{time}</code>
              <Ago time={time} />
            </li>
          ))}
        </ol>
      )}
    </Loaded>
  );
}
