import type { Ajv, ValidateFunction } from 'ajv';
import type { FastifySchemaCompiler } from 'fastify';
import { fromBytes } from '../../base/text.ts';
import { HttpError } from './errors.ts';

/** Compiles each schema on first use, because compiling all schemas at startup blocks the event loop. */
export function createLazyValidatorCompiler(AjvClass: typeof Ajv): FastifySchemaCompiler<object> {
  const ajv = new AjvClass({
    coerceTypes: 'array',
    useDefaults: true,
    allowUnionTypes: true,
    meta: false,
    validateSchema: false,
  });
  return ({ schema, httpPart }) => {
    let validateData: ValidateFunction | undefined;
    return (data: unknown) => {
      validateData ??= ajv.compile(schema);
      const part = httpPart === 'body' ? 'body' : 'query';
      return validateData(data) || { error: createValidationError(validateData, part) };
    };
  };
}

function createValidationError({ errors }: ValidateFunction, part: string): HttpError {
  const [{ instancePath, keyword, params, message }] = errors ?? [];
  if (keyword === 'additionalProperties') {
    return new HttpError(400, `unknown option ${JSON.stringify(fromBytes(params.additionalProperty))} in the ${part}`);
  }
  const reason = keyword === 'pattern' ? 'must be an unsigned integer' : message;
  return new HttpError(400, `${instancePath ? `${instancePath.slice(1)} in the` : 'the'} ${part} ${reason}`);
}
