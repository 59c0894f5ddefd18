import { ClientError } from '../../base/errors.ts';
import { parseIdArgument } from '../../execution/id-arguments.ts';
import type { Request } from '../../execution/request.ts';
import { tryParseAutoSequenceId } from '../../index/id-parser.ts';
import { compareIds, StreamId } from '../../index/stream-id.ts';
import { REFERENCE_USAGE, TRIM_USAGE, TrimOptions } from './trim-options.ts';

export const ADD_USAGE = `<key> [NOMKSTREAM] ${REFERENCE_USAGE} [IDMPAUTO <producer> | IDMP <producer> <message>] [${TRIM_USAGE}] *|<id>`;

export class AddOptions {
  readonly trimOptions = new TrimOptions();
  canCreate = true;
  identity: ProducerIdentity | undefined = undefined;
  /** The ID argument, if it has the form `ms-seq`. */
  id: StreamId | undefined = undefined;
  /** The ID argument, if it has the form `ms-*`. */
  autoSequenceId: StreamId | undefined = undefined;
  readonly firstField: number;

  constructor(request: Request) {
    let index = 2;
    while (index < request.count && !request.isSymbol(index, '*')) {
      const next = this.parseOption(request, index);
      if (next === index) {
        this.parseId(request, index);
        break;
      }
      index = next;
    }
    this.trimOptions.validateOptions(false);
    this.firstField = index + 1;
  }

  get isAutomatic(): boolean {
    return !this.id && !this.autoSequenceId;
  }

  checkId(): void {
    if (this.id && compareIds(this.id, StreamId.MIN) === 0) {
      throw new ClientError('ERR The ID specified in XADD must be greater than 0-0');
    }
  }

  /** Returns the index after the option, or `index` if the argument is not an option. */
  private parseOption(request: Request, index: number): number {
    const option = request.getKeyword(index);
    if (option === 'nomkstream') {
      this.canCreate = false;
      return index + 1;
    }
    const values = option === 'idmp' ? 2 : Number(option === 'idmpauto');
    if (values === 0 || index + values >= request.count) return this.trimOptions.parseOption(request, index);
    if (this.identity) throw new ClientError('ERR syntax error, IDMP/IDMPAUTO specified multiple times');
    this.identity = parseIdentity(request, index, option === 'idmp');
    return index + 1 + values;
  }

  private parseId(request: Request, index: number): void {
    this.autoSequenceId = tryParseAutoSequenceId(request.source.bytes, request.starts[index], request.ends[index]);
    if (!this.autoSequenceId) this.id = parseIdArgument(request, index);
    if (this.identity)
      throw new ClientError('ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs');
  }
}

/** The producer ID and idempotency token of an add. `token` is undefined for IDMPAUTO, which hashes the fields. */
export interface ProducerIdentity {
  readonly producer: string;
  readonly token: string | undefined;
}

/** Parses the values of the IDMP or IDMPAUTO option at `index`. */
function parseIdentity(request: Request, index: number, hasToken: boolean): ProducerIdentity {
  const identity = { producer: request.getText(index + 1), token: hasToken ? request.getText(index + 2) : undefined };
  const missing = identity.producer === '' ? 'producer' : identity.token === '' && 'idempotent';
  if (!missing) return identity;
  throw new ClientError(`ERR syntax error, ${hasToken ? 'IDMP' : 'IDMPAUTO'} requires a non-empty ${missing} ID`);
}
