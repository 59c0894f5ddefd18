import type { Help } from 'commander';
import { describeSetting, REPEATABLE, SETTING_GROUPS } from '../config/settings.ts';

const TERM_WIDTH = 36;
const PREFACE =
  'Each setting is a line of the file, an environment variable (MILLRACE_TLS_PORT for --tls-port) and a flag. ' +
  'A flag overrides a variable, which overrides the file.';

export function formatSettingsHelp(help: Help): string {
  const formatItem = (name: string, placeholder: string, description: string): string =>
    help.formatItem(`--${name} <${placeholder}>`, TERM_WIDTH, description.replaceAll('`', ''), help);
  const groups = Object.entries(SETTING_GROUPS).map(([title, settings]) => [
    `${title}:`,
    ...Object.entries(settings).map(([name, setting]) => {
      const defaultText = setting.defaultDescription ?? setting.defaultText;
      return formatItem(
        name,
        setting.kind.placeholder,
        describeSetting(setting) + (defaultText && ` (default: ${defaultText})`),
      );
    }),
  ]);
  const repeatable = Object.entries(REPEATABLE).map(([name, { placeholder, description }]) =>
    formatItem(name, placeholder, description),
  );
  const sections = [[help.boxWrap(PREFACE, help.helpWidth ?? 80)], ...groups, ['Repeatable:', ...repeatable]];
  return sections.map((lines) => `\n${lines.join('\n')}`).join('\n');
}
