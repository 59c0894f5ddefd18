import { isBefore } from '../../../client/stream-id.ts';

/** The IDs greater than `after`, up to and including `through`. */
export interface IdRange {
  readonly after: string;
  readonly through: string;
}

export const isEmptyRange = ({ after, through }: IdRange) => !isBefore(after, through);
