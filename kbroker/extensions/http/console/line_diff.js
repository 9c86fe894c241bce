// The fewest lines to remove and add that turn one text into another, by Myers' algorithm.

export const MAX_EDITS = 2000;

/** Each line of the result is `{sign, text}`, with "-", "+" or " ". Past MAX_EDITS, all lines are replaced. */
export function diffLines(before, after) {
  // rounds[edits][diagonal + edits] is how many lines of `before` that many edits get through.
  const rounds = [];
  for (let edits = 0; edits <= MAX_EDITS; edits++) {
    const round = new Int32Array(2 * edits + 1);
    rounds.push(round);
    for (let diagonal = -edits; diagonal <= edits; diagonal += 2) {
      let at = edits ? lastEdit(rounds, edits, diagonal).end : 0;
      while (at < before.length && before[at] === after[at - diagonal]) at++;
      round[diagonal + edits] = at;
      if (at >= before.length && at - diagonal >= after.length) {
        return { lines: traceBack(rounds, before, after), isMinimal: true };
      }
    }
  }
  const signed = (sign, texts) => texts.map((text) => ({ sign, text }));
  return { lines: [...signed("-", before), ...signed("+", after)], isMinimal: false };
}

function lastEdit(rounds, edits, diagonal) {
  const reached = (neighbour) => rounds[edits - 1][neighbour + edits - 1] ?? -1;
  const [byAdding, byRemoving] = [reached(diagonal + 1), reached(diagonal - 1) + 1];
  return byAdding >= byRemoving ? { isAdded: true, end: byAdding } : { isAdded: false, end: byRemoving };
}

function traceBack(rounds, before, after) {
  const lines = [];
  let [at, diagonal] = [before.length, before.length - after.length];
  for (let edits = rounds.length - 1; edits >= 0; edits--) {
    const { isAdded, end } = edits ? lastEdit(rounds, edits, diagonal) : { end: 0 };
    while (at > end) lines.push({ sign: " ", text: before[--at] });
    if (!edits) break;
    lines.push(isAdded ? { sign: "+", text: after[at - diagonal - 1] } : { sign: "-", text: before[--at] });
    diagonal += isAdded ? 1 : -1;
  }
  return lines.reverse();
}
