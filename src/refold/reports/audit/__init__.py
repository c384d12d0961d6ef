"""What past sessions cost and what their compactions dropped. It only reads.

The JSON of an audit:

- `sessions[]`: source, format, subagent, project, prompt, started, ended, peak_window, broken_lines,
  compactions[], refold's saving, and the fields of a bill.
- `total`, `groups[]`: the bill of all sessions, and of each project, day or model.
- A bill: usage (input, cache_read, cache_write, output), calls, dollars, unpriced_tokens, the charges
  logged, estimated and top_level, charges by models and by parts, and cache by cause.
- `compactions[]`: time, after_call, trigger, is_fold, mid_step, tokens_before, tokens_after, cost,
  estimated, saving_per_call, payback_calls, calls_after, paid_back, dropped (sentences, failures, names),
  repeated and reread.
- `losses`, `recommendations[]`, `under_refold`: the counts over all compactions, the advice, and the
  result of --replay.
- `skipped[]`, `copies[]`, `unanswered[]`, `untimed[]`: files that were unreadable, that others repeat,
  that hold no reply, or that have no times for --since to go by.

The parts of a bill are `main`, `subagents`, `rewound`, `hidden` (logged compaction passes, advisors and
refold's own turns), and four estimates:

- `compaction_passes`: a pass that the host did not log. The window is read once more, from the cache if
  that was warm (pi's never is), and the summary is written. An unreadable one counts as 3,500 tokens.
- `subagent_calls`: a subagent of which only the last call is known is taken to have made a call for every
  two tool uses, over a steadily growing window, on its parent's model. That overprices a cheaper model.
- `output`: older Claude Code logs hold the count from the start of the stream. It is raised to a token
  for three characters of the reply.
- `unlogged`: a conversation with no usage at all, from its length, as if it had been cached.

A cache miss loses what it paid above the price of a read. The call after a compaction is that
compaction's cost, not a miss. A log of responses is one conversation only if its prompts keep growing.
The causes:

- `expired`: the pause was longer than the cache's lifetime.
- `broken`: the model, the tools or earlier text changed, or the provider lost the entry.
- `trimmed`: the prompt shrank, as when the host cleared results.
- `untimed`, `uncached`: the log has no times, or the conversation never used a cache.
"""
