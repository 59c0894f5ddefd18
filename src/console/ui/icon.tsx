const PATHS = {
  undo: 'M5.5 2.5l-3 3 3 3M2.5 5.5h7a4 4 0 0 1 0 8H6',
  delete: 'M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9M6.7 7v4M9.3 7v4',
  close: 'M4 4l8 8M12 4l-8 8',
};

export function IconButton({ icon, label, onClick }: { icon: keyof typeof PATHS; label: string; onClick(): void }) {
  return (
    <button type="button" class={`icon ${icon}-icon`} aria-label={label} title={label} onClick={onClick}>
      <svg viewBox="0 0 16 16" aria-hidden="true">
        <path d={PATHS[icon]} />
      </svg>
    </button>
  );
}
