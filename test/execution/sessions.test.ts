import { expect, test } from 'vitest';
import { Sessions } from '../../src/execution/sessions.ts';

test('removing sessions in any order, or twice, keeps the others listed by age', () => {
  const sessions = new Sessions();
  const all = [1, 2, 3, 4, 5].map((id) => ({ id, index: 0 }));
  for (const session of all) sessions.add(session);
  const open = new Set(all);
  for (const id of [2, 2, 5, 1, 5, 4, 3, 3]) {
    sessions.remove(all[id - 1]);
    open.delete(all[id - 1]);
    expect(sessions.listOldestFirst()).toEqual([...open]);
    expect(all.filter((session) => sessions.has(session))).toEqual([...open]);
    expect(all.flatMap((session) => sessions.findById(session.id) ?? [])).toEqual([...open]);
    expect(sessions.size).toBe(open.size);
  }
});
