import { BODY_TYPES } from './body/receive.ts';
import type { Route } from './routes/route.ts';
import { defineString, ERROR, type Properties, type Schema } from './routes/schemas.ts';

const PATH_PARAMETER = /:(\w+)/g;

export function buildOpenApiDocument(routes: readonly Route[], version: string): object {
  const paths: Record<string, object> = {};
  for (const route of routes) {
    const path = route.url.replace(PATH_PARAMETER, '{$1}');
    for (const method of route.methods) paths[path] = { ...paths[path], [method.toLowerCase()]: buildOperation(route) };
  }
  return {
    openapi: '3.1.0',
    info: { title: 'millrace', description: 'A durable stream store.', version },
    components: {
      securitySchemes: { bearer: { type: 'http', scheme: 'bearer' }, basic: { type: 'http', scheme: 'basic' } },
    },
    paths,
    security: [{ bearer: [] }, { basic: [] }, {}],
  };
}

function buildOperation(route: Route): object {
  const { summary, description, body, extraBodyType = [], status = 200 } = route;
  const pathSchema = defineString('Any bytes, percent-encoded');
  const pathParameters = route.url.matchAll(PATH_PARAMETER).map(([, name]) => [name, pathSchema]);
  return {
    summary,
    ...(description && { description }),
    ...(body && {
      requestBody: { required: !route.isBodyOptional, ...buildContent(body, [BODY_TYPES, extraBodyType].flat()) },
    }),
    parameters: [
      ...buildParameters('query', route.query),
      ...buildParameters('path', Object.fromEntries(pathParameters)),
      ...buildParameters('header', route.headers),
    ],
    responses: {
      [status]: buildContent(route.response, [route.responseType ?? BODY_TYPES[0]]),
      default: buildContent(ERROR, [BODY_TYPES[0]]),
    },
  };
}

function buildParameters(location: string, properties: Properties = {}): object[] {
  return Object.entries(properties).map(([name, { description, ...schema }]) => ({
    name,
    in: location,
    required: location === 'path',
    description,
    schema,
  }));
}

function buildContent(schema: Schema, types: readonly string[]): object {
  const content = Object.fromEntries(types.map((type) => [type, { schema }]));
  return { description: schema.description ?? '', content };
}
