const giveUpMs = 20_000;

// ask fetches one of the daemon's JSON documents, and calls onAnswer as soon as it begins to arrive.
// The message of what it throws is fit to show.
export async function ask(path, query, onAnswer) {
  // fetch refuses an address with a user and password in it, which a relative one would inherit.
  const url = new URL(`${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  let response;
  try {
    response = await fetch(url, { signal: AbortSignal.timeout(giveUpMs) });
    onAnswer?.();
    if (response.ok) return await response.json();
  } catch {
    throw new Error(noAnswer);
  }
  throw new Error(`The daemon refuses this page (HTTP ${response.status})`);
}

export const noAnswer = "The daemon does not answer";
