"""Normalizes a molecule, so that its salts, its charge states and all its spellings give one graph."""

import re
from enum import IntEnum
from functools import cache
from itertools import pairwise

from rdkit import Chem
from rdkit.Chem.MolStandardize import rdMolStandardize as standardize

from graphcl_lab.data.readers.smiles import is_valid_smiles, parse_smiles, write_canonical_smiles

STRIPPED, NEUTRALIZED, UNLABELED = 1, 2, 4  # bit flags


class Rank(IntEnum):
    """Only the fragments of the highest rank present are kept, so sodium acetate gives acetic acid."""

    WATER = 0
    INORGANIC_ION = 1
    SOLVENT = 2
    ORGANIC_ION = 3
    PARENT = 4


SALT_METALS = ("[Li+]", "[Na+]", "[K+]", "[Rb+]", "[Cs+]", "[Mg+2]", "[Ca+2]")
# Whitespace-separated SMILES. Protonation and stereochemistry do not affect a match.
KNOWN_FRAGMENTS = {
    Rank.WATER: "O",
    Rank.INORGANIC_ION: " ".join(SALT_METALS)
    + """ [Li] [Na] [K] [Mg] [Ca] [LiH] [NaH] [KH] [MgH2] [CaH2] [H+] N F Cl Br I [Cl] [Br] [I]
        O[N+](=O)[O-] OS(=O)(=O)O OP(=O)(O)O OC(=O)O OCl(=O)(=O)=O F[B-](F)(F)F F[P-](F)(F)(F)(F)F""",
    Rank.SOLVENT: """CO CCO CCCO CC(C)O CCCCO CC(O)CO CC(C)=O CC#N CCOCC CCOC(C)=O CS(C)=O CN(C)C=O C1CCOC1 C1COCCO1
        ClCCl ClC(Cl)Cl c1ccccc1 Cc1ccccc1 CCCCCC""",
    Rank.ORGANIC_ION: """OC=O CC(=O)O OC(=O)C(F)(F)F CC(O)C(=O)O OC(=O)C(=O)O OC(=O)CC(=O)O OC(=O)C=CC(=O)O
        OC(=O)CCC(=O)O OC(=O)CCCCC(=O)O OC(=O)CC(O)C(=O)O OC(=O)C(O)C(O)C(=O)O OC(=O)CC(O)(CC(=O)O)C(=O)O
        OCC(O)C(O)C(O)C(O)C(=O)O OC(=O)C(O)C(O)C(O)C(O)C(=O)O OC(=O)c1ccccc1 OC(=O)c1ccc2ccccc2c1O
        OC(=O)c1cc2ccccc2c(Cc2c(O)c(cc3ccccc23)C(=O)O)c1O CCCCCCCCCCCCCCCCCC(=O)O
        CS(=O)(=O)O CCS(=O)(=O)O OCCS(=O)(=O)O OS(=O)(=O)CCS(=O)(=O)O COS(=O)(=O)O CCOS(=O)(=O)O OS(=O)(=O)C(F)(F)F
        OS(=O)(=O)c1ccccc1 Cc1ccc(cc1)S(=O)(=O)O OS(=O)(=O)c1ccc2ccccc2c1 OS(=O)(=O)c1cccc2c1cccc2S(=O)(=O)O
        CC1(C)C2CCC1(CS(=O)(=O)O)C(=O)C2 Oc1c(cc(cc1[N+](=O)[O-])[N+](=O)[O-])[N+](=O)[O-]
        FC(F)(F)S(=O)(=O)NS(=O)(=O)C(F)(F)F CNCC(O)C(O)C(O)C(O)CO NC(CO)(CO)CO NCCO OCCNCCO OCCN(CCO)CCO NCCN CCNCC
        CCN(CC)CC CC(C)(C)N NC1CCCCC1 C1CCC(CC1)NC1CCCCC1 c1ccccc1CNCCNCc1ccccc1 NCCCCC(N)C(=O)O NC(=N)NCCCC(N)C(=O)O
        C[N+](C)(C)CCO CCCC[N+](CCCC)(CCCC)CCCC""",
}
MAX_KNOWN_ATOMS = 30
METAL = Chem.MolFromSmarts("[!#0;!#1;!#2;!#5;!#6;!#7;!#8;!#9;!#14;!#15;!#16;!#17;!#33;!#34;!#35;!#52;!#53]")
# An electron pair moves along each path, from its first atom to its last. Oxygen has priority for a double bond.
CATION = "[$([#15,#16,#33,#34,#52,#53;+,+2,+3;!D0]),$([#6+;v3]),$([#7+2;v3])]"
ELECTRON_PAIR_PATHS = [
    Chem.MolFromSmarts(pattern)
    for pattern in (*(f"[#{element}-]-{CATION}" for element in (8, 16, 34, 7, 6)), "[#6-,#7-]-[#7+]#[#7+0]")
]
ISOTOPE_PATTERN = re.compile(r"(?<=\[)\d+")
ION_PATTERN = re.compile(r"\+|-[\d:-]*\]|\[\d*(?:Li|Na|K|Mg|Ca)")
NITRO_PATTERN = re.compile(r"\[N\+\]\(=O\)\[O-\]|\[N\+\]\(\[O-\]\)=O|^O=\[N\+\]\(\[O-\]\)")
UNCHARGER = standardize.Uncharger(force=True)  # also beside a permanent cation, so that betaine equals its salts
get_normalizer = cache(standardize.Normalizer)


def normalize_smiles(smiles: str, as_written: bool) -> tuple[str, Chem.Mol, int]:
    """Return the normalized SMILES, its molecule, and flags of the changes. `as_written` keeps salts and charges."""
    molecule, flags = parse_smiles(smiles), 0
    if "|" in smiles:
        smiles = write_canonical_smiles(molecule)
        molecule = parse_smiles(smiles)
    if "[" in smiles and ISOTOPE_PATTERN.search(smiles):  # otherwise deuterium is a node, unlike hydrogen
        smiles, flags = write_canonical_smiles(_remove_isotopes(smiles)), UNLABELED
        molecule = parse_smiles(smiles)
    if not as_written and may_have_ions(smiles):
        parent, changes = _extract_parent(molecule)
        if changes:
            smiles, flags = write_canonical_smiles(parent), flags | changes
            molecule = parse_smiles(smiles)
    return smiles, molecule, flags


def _remove_isotopes(smiles: str) -> Chem.Mol:
    parameters = Chem.RemoveHsParameters()
    parameters.removeDefiningBondStereo = True  # as in [2H]/C=C/C, which has no stereo without its label
    return Chem.RemoveHs(parse_smiles(ISOTOPE_PATTERN.sub("", smiles)), parameters)


def may_have_ions(smiles: str) -> bool:
    """A cheap filter, since standardization costs more than the rest of the conversion."""
    return "." in smiles or ("[" in smiles and bool(ION_PATTERN.search(NITRO_PATTERN.sub("", smiles))))


@cache
def build_disconnector() -> standardize.MetalDisconnector:
    disconnector = standardize.MetalDisconnector()  # only metals that form salts, so that cisplatin stays intact
    disconnector.SetMetalNof(Chem.MolFromSmarts("[Li,Na,K,Mg,Ca]~[#7,#8,#9]"))
    disconnector.SetMetalNon(Chem.MolFromSmarts("[Li,Na,K]~[#16,#17,#35,#53]"))
    return disconnector


def _extract_parent(molecule: Chem.Mol) -> tuple[Chem.Mol, int]:
    fragments = Chem.GetMolFrags(build_disconnector().Disconnect(molecule), asMols=True, sanitizeFrags=False)
    neutral, spellings, is_changed = zip(*map(_neutralize_fragment, fragments), strict=True)
    kept = _select_fragments(neutral, spellings) if len(fragments) > 1 else [0]
    parent = Chem.RWMol(neutral[kept[0]])
    for index in kept[1:]:
        parent.InsertMol(neutral[index])
    is_neutralized = any(is_changed[index] for index in kept) or len(fragments) > len(Chem.GetMolFrags(molecule))
    return parent, STRIPPED * (len(kept) < len(fragments)) | NEUTRALIZED * is_neutralized


def _select_fragments(fragments: tuple[Chem.Mol, ...], spellings: tuple[str, ...]) -> list[int]:
    ranks = [_get_known_ranks().get(_compute_lookup_key(fragment), Rank.PARENT) for fragment in fragments]
    if any(rank == Rank.PARENT and item.HasSubstructMatch(METAL) for rank, item in zip(ranks, fragments, strict=True)):
        # Beside another metal, a known ion or solvent may be a ligand, and its count is part of the formula.
        return [index for index, rank in enumerate(ranks) if rank != Rank.WATER and spellings[index] not in SALT_METALS]
    top_rank = max(ranks)
    return list({spellings[index]: index for index, rank in enumerate(ranks) if rank == top_rank}.values())


def _compute_lookup_key(fragment: Chem.Mol) -> str:
    return Chem.MolToSmiles(fragment, isomericSmiles=False) if fragment.GetNumAtoms() <= MAX_KNOWN_ATOMS else ""


@cache
def _get_known_ranks() -> dict[str, Rank]:
    return {
        _compute_lookup_key(_neutralize_fragment(Chem.MolFromSmiles(smiles))[0]): rank
        for rank, text in KNOWN_FRAGMENTS.items()
        for smiles in text.split()
    }


def _neutralize_fragment(fragment: Chem.Mol) -> tuple[Chem.Mol, str, bool]:
    """Return `fragment` with as few formal charges as protons and resonance allow, its SMILES, and if it changed."""
    Chem.SanitizeMol(fragment, Chem.SANITIZE_ALL ^ Chem.SANITIZE_KEKULIZE ^ Chem.SANITIZE_SETAROMATICITY)
    before = write_canonical_smiles(fragment)
    if not may_have_ions(before):
        return fragment, before, False
    # RDKit's normalizer separates the charges of a sulfoxide, so the recombination follows it too.
    neutral = UNCHARGER.uncharge(_recombine_charges(get_normalizer().normalize(_recombine_charges(fragment))))
    after = write_canonical_smiles(neutral)
    if after == before or not is_valid_smiles(after):  # ferrocene's rings have no neutral form
        return fragment, before, False
    return neutral, after, True


def _recombine_charges(molecule: Chem.Mol) -> Chem.Mol:
    """Write adjacent opposite charges as a multiple bond, and an azide or a diazo group with two double bonds."""
    molecule = Chem.RWMol(molecule)
    for pattern in ELECTRON_PAIR_PATHS:
        for path in molecule.GetSubstructMatches(pattern, maxMatches=molecule.GetNumAtoms()):
            donor, acceptor = molecule.GetAtomWithIdx(path[0]), molecule.GetAtomWithIdx(path[-1])
            if donor.GetFormalCharge() < 0 < molecule.GetAtomWithIdx(path[1]).GetFormalCharge():
                donor.SetFormalCharge(donor.GetFormalCharge() + 1)
                acceptor.SetFormalCharge(acceptor.GetFormalCharge() - 1)
                for pair in pairwise(path):
                    molecule.GetBondBetweenAtoms(*pair).SetBondType(Chem.BondType.DOUBLE)
    molecule.UpdatePropertyCache(strict=False)
    return molecule
