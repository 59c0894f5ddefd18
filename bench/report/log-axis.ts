/** A logarithmic axis: 0.5x and 2x are equidistant from 1x. */
export interface LogAxis {
  /** The powers of two in the axis range. */
  readonly ticks: readonly number[];
  getPosition(ratio: number): number;
}

/** Creates an axis from coordinate `left` to `right` whose range includes all `ratios`, and at least 0.5x to 2x. */
export function createLogAxis(ratios: readonly number[], left: number, right: number): LogAxis {
  const powers = ratios.map(Math.log2);
  const [min, max] = [Math.floor(Math.min(-1, ...powers)), Math.ceil(Math.max(1, ...powers))];
  return {
    ticks: Array.from({ length: max - min + 1 }, (_, index) => 2 ** (min + index)),
    getPosition: (ratio) => left + ((Math.log2(ratio) - min) / (max - min)) * (right - left),
  };
}
