/** A minimal fastify server that parses an add request and responds with an ID. */
import { parseArgs } from 'node:util';
import { fastify } from 'fastify';

const { values } = parseArgs({
  options: { host: { type: 'string' }, port: { type: 'string' }, dir: { type: 'string' } },
});
let sequence = 0;

await fastify()
  .post('/v1/streams/:key/entries', (_request, reply) => {
    reply.code(201).send({ ids: [`${Date.now()}-${sequence++ % 100}`] });
  })
  .listen({ host: values.host, port: Number(values.port) });
