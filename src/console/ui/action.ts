import { useState } from 'preact/hooks';

/** `runAction` ignores calls while `isBusy`, and stores a rejection in `error`. */
export function useAction() {
  const [state, setState] = useState<{ isBusy: boolean; error?: unknown }>({ isBusy: false });
  async function runAction(action: () => Promise<void>): Promise<void> {
    if (state.isBusy) return;
    setState({ isBusy: true });
    await action().then(
      () => setState({ isBusy: false }),
      (error) => setState({ isBusy: false, error }),
    );
  }
  return { ...state, runAction };
}
