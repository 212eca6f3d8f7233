/** Lets a `Date` from a row keep the microseconds that it cannot hold, so that it matches its row as a parameter. */

/** A constructor that returns its argument makes a subclass put its private fields on that object. */
const Onto = function (target: object) {
  return target
} as unknown as new (target: object) => object

/** @internal The fields are private, so the date still compares, prints and clones as any other. */
export class Precise extends Onto {
  readonly #time: number
  readonly #microseconds: number

  constructor(date: Date, microseconds: number) {
    super(date)
    this.#time = date.getTime()
    this.#microseconds = microseconds
  }

  /** The date in ISO 8601, with its microseconds unless it has been set to another time since. */
  static textOf(date: Date): string {
    const text = date.toISOString()
    if (!(#time in date) || date.#time !== date.getTime()) return text
    return `${text.slice(0, -1)}${String(date.#microseconds).padStart(3, '0')}Z`
  }
}
