import { getErrorMessage, OperatorError } from '../base/errors.ts';
import { parseAddress } from '../client/address.ts';
import { Connection } from '../client/connection.ts';
import { EXIT, printDiagnostic, printLines } from './output.ts';

const PROGRESS_DELAY_MS = 3000;

export async function promoteStandby(url: string): Promise<number> {
  // Overwrites the command line that ps shows, because a URL may contain a password.
  process.title = 'millrace promote';
  const address = parseAddress('standby', url, process.env.MILLRACE_REQUIREPASS);
  const progressMessage = `waiting for ${address.label} to claim the archive; stopping this command will not stop that`;
  using _progressTimer = setTimeout(() => printDiagnostic(progressMessage), PROGRESS_DELAY_MS);
  try {
    await (await Connection.open(address)).call('MR.PROMOTE');
  } catch (error) {
    const hint = /NOAUTH/.test(getErrorMessage(error)) ? ' Give the password in MILLRACE_REQUIREPASS.' : '';
    throw new OperatorError(getErrorMessage(error) + hint);
  }
  printLines([`${address.label} is the writer.`]);
  return EXIT.passed;
}
