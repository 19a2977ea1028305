"""Parses and writes SMILES, with CXSMILES stereo groups.

Import it and the modules that use it lazily: it imports RDKit. Workers import them, so they omit torch.
"""

from rdkit import Chem, rdBase

MAX_ATOMS = 10_000  # RDKit's graph traversals are recursive
# RDKit's stereo perception and canonical ranking take quadratic time, so a larger molecule bypasses them.
MAX_CANONICAL_ATOMS = 250
STEREO_GROUP_PREFIXES = {Chem.StereoGroupType.STEREO_AND: "&", Chem.StereoGroupType.STEREO_OR: "o"}

FULL_PARSE, FAST_PARSE = Chem.SmilesParserParams(), Chem.SmilesParserParams()
FULL_PARSE.parseName = FAST_PARSE.parseName = False  # otherwise "C C" parses as methane with the name "C"
FAST_PARSE.sanitize = FAST_PARSE.removeHs = False
FAST_SANITIZATION = Chem.SANITIZE_ALL ^ Chem.SANITIZE_SETCONJUGATION ^ Chem.SANITIZE_SETHYBRIDIZATION


def is_large(molecule: Chem.Mol) -> bool:
    return molecule.GetNumHeavyAtoms() > MAX_CANONICAL_ATOMS


def has_stereo(smiles: str) -> bool:
    return "@" in smiles or "/" in smiles or "\\" in smiles


def parse_smiles(smiles: str, perceive_large: bool = False) -> Chem.Mol:
    """Return a molecule with the atom order of `Chem.MolFromSmiles(smiles)`, or raise ValueError with the reason.

    `perceive_large` applies RDKit's stereo perception above MAX_CANONICAL_ATOMS too.
    """
    if not smiles:
        raise ValueError("no SMILES")
    molecule = Chem.MolFromSmiles(smiles, FAST_PARSE) if smiles.isascii() and smiles.isprintable() else None
    if molecule is None or not molecule.GetNumAtoms():
        raise ValueError(f"{smiles[:60]!r} is not valid SMILES")
    if molecule.GetNumAtoms() > MAX_ATOMS:
        raise ValueError(f"the molecule exceeds the limit of {MAX_ATOMS:,} atoms")
    has_extension = "|" in smiles
    try:
        if is_large(molecule) and not (perceive_large or has_extension):
            return _sanitize_large(molecule)
        has_hydrogens = "[" in smiles and molecule.GetNumHeavyAtoms() < molecule.GetNumAtoms()
        if ("@" in smiles or has_extension or has_hydrogens) and (full := Chem.MolFromSmiles(smiles, FULL_PARSE)):
            return full
        Chem.SanitizeMol(molecule, FAST_SANITIZATION)
        if has_stereo(smiles):
            Chem.AssignStereochemistry(molecule, cleanIt=True)
    except (Chem.MolSanitizeException, RuntimeError) as error:
        raise ValueError(f"RDKit rejects {smiles[:60]!r}: {str(error).strip().splitlines()[0]}") from None
    return molecule


def _sanitize_large(molecule: Chem.Mol) -> Chem.Mol:
    parameters = Chem.RemoveHsParameters()
    parameters.updateExplicitCount = True
    molecule = Chem.RemoveHs(molecule, parameters, sanitize=False)
    Chem.SanitizeMol(molecule, Chem.SANITIZE_CLEANUP | Chem.SANITIZE_SYMMRINGS)
    Chem.Kekulize(molecule, clearAromaticFlags=True, canonical=False)
    Chem.SanitizeMol(molecule)
    Chem.SetBondStereoFromDirections(molecule)
    return molecule


def is_valid_smiles(smiles: str) -> bool:
    try:
        with rdBase.BlockLogs():
            return bool(parse_smiles(smiles))
    except ValueError:
        return False


def list_stereo_groups(molecule: Chem.Mol) -> list[tuple[str, list[int]]]:
    """Return the CXSMILES prefix and the atom indices of each racemic or relative stereo group."""
    return [
        (STEREO_GROUP_PREFIXES[group.GetGroupType()], [atom.GetIdx() for atom in group.GetAtoms()])
        for group in molecule.GetStereoGroups()
        if group.GetGroupType() in STEREO_GROUP_PREFIXES and group.GetAtoms()
    ]


def write_smiles(molecule: Chem.Mol) -> str:
    """Return the SMILES of `molecule`, with each stereo group in the configuration that it was given in."""
    parameters = Chem.SmilesWriteParams()
    if is_large(molecule):
        molecule, parameters.canonical, parameters.cleanStereo = Chem.Mol(molecule), False, False
        molecule.SetIntProp("_StereochemDone", 1)
    smiles = Chem.MolToSmiles(molecule, parameters)
    if not (groups := list_stereo_groups(molecule)):
        return smiles
    order = molecule.GetPropsAsDict(includePrivate=True, includeComputed=True)["_smilesAtomOutputOrder"]
    position = {atom: str(index) for index, atom in enumerate(order)}
    fields = (
        f"{prefix}{n}:{','.join(map(position.__getitem__, atoms))}" for n, (prefix, atoms) in enumerate(groups, 1)
    )
    return f"{smiles} |{','.join(fields)}|"


def write_canonical_smiles(molecule: Chem.Mol) -> str:
    """Like `write_smiles`, but equal for all spellings of a stereo group."""
    smiles = write_smiles(molecule)
    if "|" not in smiles:
        return smiles
    fields = Chem.CXSmilesFields.CX_ENHANCEDSTEREO
    return Chem.MolToCXSmiles(parse_smiles(smiles), Chem.SmilesWriteParams(), fields)


def compute_identity(smiles: str) -> str:
    """Return the canonical SMILES, or "" for a molecule above MAX_CANONICAL_ATOMS."""
    with rdBase.BlockLogs():
        return "" if is_large(molecule := parse_smiles(smiles)) else write_canonical_smiles(molecule)


def convert_mol_blocks(blocks: tuple[str, ...]) -> list[tuple[str, str]]:
    """Return the SMILES and the error message of each MOL block. One of the two is empty."""
    with rdBase.BlockLogs():
        return list(map(_convert_mol_block, blocks))


def _convert_mol_block(block: str) -> tuple[str, str]:
    may_be_large = block.count("\n") > MAX_CANONICAL_ATOMS
    if not may_be_large and (molecule := Chem.MolFromMolBlock(block)) and molecule.GetNumAtoms():
        return write_smiles(molecule), ""
    if (molecule := Chem.MolFromMolBlock(block, sanitize=False)) is None:
        return "", "RDKit rejects the record: its atom table is invalid"
    if not molecule.GetNumAtoms():
        return "", "the record has no atoms"
    if molecule.GetNumHeavyAtoms() > MAX_ATOMS:
        return "", f"the molecule exceeds the limit of {MAX_ATOMS:,} atoms"
    try:
        molecule = _sanitize_large(molecule) if is_large(molecule) else Chem.MolFromMolBlock(block) or molecule
        if problems := Chem.DetectChemistryProblems(molecule):
            return "", f"RDKit rejects the record: {problems[0].Message()}"
        return write_smiles(molecule), ""
    except (ValueError, RuntimeError) as error:
        return "", f"RDKit rejects the record: {str(error).strip().splitlines()[0]}"
