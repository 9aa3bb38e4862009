# Every combination of the values. The runner spans the grid itself, so this names no class.
_target_: grid
params: {}
