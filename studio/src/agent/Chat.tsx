import { Sparkles } from "lucide-react";
import { type KeyboardEvent, type ReactNode, type SyntheticEvent, useEffect, useRef, useState } from "react";
import { type Connection, NewConnection, useConnections } from "../loading/NewConnection";
import { useStore } from "../state/store";
import { Code } from "../ui/Code";
import { Empty, Failure, Loaded, Loading, Notice } from "../ui/States";
import { CallView } from "./CallView";
import { ask, conversation, type Item, startAnew, stop } from "./conversation";

const EXAMPLE = `CREATE CONNECTION assistant TYPE openai base_url = 'http://localhost:11434/v1' model = 'qwen3';
GRANT USE ON CONNECTION assistant TO ROLE workspace_analyst;`;

function SetUp(): ReactNode {
  return (
    <div className="welcome">
      <Empty
        icon={Sparkles}
        title="The agent needs a language model"
        actions={<NewConnection purpose="agent" label="Connect a model" />}
      >
        Until it has one, nothing leaves this machine. An administrator connects any endpoint that is compatible with
        OpenAI’s, a local one too, and grants its use. Questions, and the rows that the agent reads, are then sent
        there.
      </Empty>
      <Code text={EXAMPLE} />
    </div>
  );
}

/** What the model writes is shown as plain text, so it can put no link and no image into the page. */
function ItemView({ item }: { item: Item }): ReactNode {
  if (item.kind === "call") {
    return <CallView call={item} />;
  }
  if (item.kind === "warning") {
    return <Notice>{item.text}</Notice>;
  }
  return item.kind === "failure" ? <Failure error={item.text} /> : <p className={item.kind}>{item.text}</p>;
}

function Conversation({ connections }: { connections: readonly Connection[] }): ReactNode {
  const { items, isBusy } = useStore(conversation);
  const [question, setQuestion] = useState("");
  const [wanted, setWanted] = useState("");
  const connection = connections.find(({ name }) => name === wanted) ?? connections[0];
  const end = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (items.length > 0) {
      end.current?.scrollIntoView({ block: "end" });
    }
  }, [items]);
  const submit = (event: SyntheticEvent): void => {
    event.preventDefault();
    if (connection && question.trim() && !isBusy) {
      void ask(connection.name, question.trim());
      setQuestion("");
    }
  };
  const submitOnEnter = (event: KeyboardEvent): void => {
    if (event.key === "Enter" && !event.shiftKey && !event.nativeEvent.isComposing) {
      submit(event);
    }
  };
  const last = items.at(-1);
  return (
    <div className="chat">
      <div role="log" aria-label="Conversation">
        {items.length === 0 && (
          <Empty icon={Sparkles} title="Ask about your data">
            The agent has your rights. You see each query that it runs, and it changes nothing unless you approve the
            statement.
          </Empty>
        )}
        {items.map((item, position) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: A conversation only grows.
          <ItemView key={position} item={item} />
        ))}
        {isBusy && (last?.kind !== "call" || ["done", "rejected"].includes(last.state)) && (
          <Loading label="Thinking…" />
        )}
      </div>
      <form className="card" onSubmit={submit}>
        <textarea
          aria-label="Your question"
          placeholder="Which month had the most revenue?"
          rows={2}
          value={question}
          onChange={(event) => setQuestion(event.target.value)}
          onKeyDown={submitOnEnter}
        />
        <div className="row">
          {connections.length > 1 && (
            <select
              aria-label="Connection"
              value={connection?.name}
              onChange={(event) => setWanted(event.target.value)}
            >
              {connections.map(({ name }) => (
                <option key={name} value={name}>
                  {name}
                </option>
              ))}
            </select>
          )}
          <small title={connection?.options}>
            Questions and rows are sent through the connection {connection?.name}.
          </small>
          <div className="actions">
            {isBusy ? (
              <button type="button" onClick={stop}>
                Stop
              </button>
            ) : (
              items.length > 0 && (
                <button type="button" onClick={startAnew}>
                  Start anew
                </button>
              )
            )}
            <button type="submit" className="primary" disabled={isBusy}>
              Ask
            </button>
          </div>
        </div>
      </form>
      <div ref={end} />
    </div>
  );
}

export function Chat(): ReactNode {
  return (
    <Loaded load={useConnections("agent")}>
      {(connections) => (connections.length > 0 ? <Conversation connections={connections} /> : <SetUp />)}
    </Loaded>
  );
}
