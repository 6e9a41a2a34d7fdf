// generated-by: reverie. `reverie connect opencode` overwrites this file.
// OpenCode has no command hooks, so this plugin passes its events to reverie-hook. OpenCode 1 calls `server`, and
// OpenCode 2 calls `setup`.
import { spawn, spawnSync } from "node:child_process";

const COMMAND = [];
const TIMEOUT_MS = 10_000;
const CHECKED_TOOLS = /^(bash|shell|edit|write|apply_patch|patch)$/;

/** Resolves to the hook's output. A failure resolves to {}, so that it never stops a turn. */
function runHook(payload) {
  return new Promise((resolve) => {
    const options = { stdio: ["pipe", "pipe", "ignore"], timeout: TIMEOUT_MS, windowsHide: true };
    const child = spawn(COMMAND[0], COMMAND.slice(1), options);
    let stdout = "";
    child.stdout.on("data", (chunk) => (stdout += chunk));
    child.on("error", () => resolve(""));
    child.on("close", () => resolve(stdout));
    child.stdin.on("error", () => {});
    child.stdin.end(JSON.stringify(payload));
  })
    .then((stdout) => JSON.parse(stdout).hookSpecificOutput ?? {})
    .catch(() => ({}));
}

/** The behaviour that both versions share. `getParentId` resolves to the session that started a subagent's session. */
function createBridge(cwd, getParentId) {
  const sessions = new Map();
  const send = (name, id, fields) => runHook({ hook_event_name: name, session_id: id, cwd, ...fields });

  // The context is kept, because OpenCode builds the system prompt again for each request.
  function getSession(id) {
    if (!sessions.has(id)) sessions.set(id, startSession(id));
    return sessions.get(id);
  }

  async function startSession(id) {
    const parentId = await getParentId(id);
    const output = await (parentId ? send("SubagentStart", parentId, { agent_id: id }) : send("SessionStart", id));
    return { parentId, contexts: [output.additionalContext], capturedIds: new Set() };
  }

  return {
    async submitPrompt(id, prompt) {
      const session = await getSession(id);
      if (!session.parentId) session.contexts.push((await send("UserPromptSubmit", id, { prompt })).additionalContext);
    },
    async getContext(id) {
      return (await getSession(id)).contexts.filter(Boolean).join("\n\n");
    },
    async checkToolCall(id, tool_name, tool_input) {
      if (!CHECKED_TOOLS.test(tool_name)) return;
      const output = await send("PreToolUse", id, { tool_name, tool_input });
      if (output.permissionDecision === "deny") throw new Error(output.permissionDecisionReason);
    },
    async capture(id, allMessages) {
      const session = await getSession(id);
      const messages = allMessages.filter((message) => message.text && !session.capturedIds.has(message.id));
      if (session.parentId || messages.length === 0) return;
      for (const message of messages) session.capturedIds.add(message.id);
      // Synchronous, because `opencode run` exits without awaiting event handlers.
      const input = JSON.stringify({ hook_event_name: "Stop", session_id: id, cwd, messages });
      spawnSync(COMMAND[0], COMMAND.slice(1), { input, timeout: TIMEOUT_MS, windowsHide: true });
    },
  };
}

const joinText = (parts) =>
  parts
    .filter((part) => part.type === "text" && !part.synthetic && !part.ignored)
    .map((part) => part.text)
    .join("\n");

export default {
  id: "reverie",

  async server({ client, directory }) {
    const bridge = createBridge(directory, async (id) => (await client.session.get({ path: { id } })).data?.parentID);
    return {
      "chat.message": ({ sessionID }, { parts }) => bridge.submitPrompt(sessionID, joinText(parts)),
      "tool.execute.before": ({ sessionID, tool }, { args }) => bridge.checkToolCall(sessionID, tool, args),
      async "experimental.chat.system.transform"({ sessionID }, { system }) {
        const context = sessionID && (await bridge.getContext(sessionID));
        if (context) system.push(context);
      },
      async event({ event }) {
        if (event.type !== "session.idle") return;
        const id = event.properties.sessionID;
        const { data } = await client.session.messages({ path: { id } });
        const messages = (data ?? [])
          .filter(({ info }) => info.summary !== true)
          .map(({ info, parts }) => ({ id: info.id, role: info.role, time: info.time.created, text: joinText(parts) }));
        await bridge.capture(id, messages);
      },
    };
  },

  async setup({ location, session, tool }) {
    if (!session) return; // OpenCode 1 may call this too, with a smaller context
    const bridge = createBridge(location.directory, async (sessionID) => (await session.get({ sessionID })).parentID);
    await session.hook("prompt", ({ sessionID, prompt }) => bridge.submitPrompt(sessionID, prompt.text));
    await tool.hook("execute.before", (call) => bridge.checkToolCall(call.sessionID, call.tool, call.input));
    await session.hook("context", async ({ sessionID, system }) => {
      const text = await bridge.getContext(sessionID);
      if (text) system.push({ type: "text", text });
    });
    await session.hook("experimental.idle", async ({ sessionID }) => {
      const messages = (await session.context({ sessionID }))
        .filter(({ type }) => type === "user" || type === "assistant")
        .map(({ id, type, time, text, content }) => ({ id, role: type, time: time.created, text: text ?? joinText(content) }));
      await bridge.capture(sessionID, messages);
    });
  },
};
