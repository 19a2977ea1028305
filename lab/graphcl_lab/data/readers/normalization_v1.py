"""The normalization of models that store no `normalization` version. Their embeddings depend on every rule here."""

from functools import cache

from rdkit import Chem
from rdkit.Chem.MolStandardize import rdMolStandardize as standardize

from graphcl_lab.data.readers.normalization import NEUTRALIZED, STRIPPED, build_disconnector, may_have_ions
from graphcl_lab.data.readers.smiles import is_valid_smiles, parse_smiles

UNCHARGER = standardize.Uncharger()
COUNTER_IONS = (
    *("CC(=O)O", "OC(=O)C(F)(F)F", "CC(O)C(=O)O", "OC(=O)C(=O)O", "OC(=O)C=CC(=O)O", "OC(=O)CCC(=O)O"),
    *("OC(=O)CC(O)C(=O)O", "OC(=O)C(O)C(O)C(=O)O", "OC(=O)CC(O)(CC(=O)O)C(=O)O", "OCC(O)C(O)C(O)C(O)C(=O)O"),
    *("CS(=O)(=O)O", "OS(=O)(=O)C(F)(F)F", "OS(=O)(=O)c1ccccc1", "Cc1ccc(cc1)S(=O)(=O)O", "OC(=O)c1ccccc1"),
    *("CC1(C)C2CCC1(CS(=O)(=O)O)C(=O)C2", "Oc1c(cc(cc1[N+](=O)[O-])[N+](=O)[O-])[N+](=O)[O-]"),
    *("OC(=O)c1cc2ccccc2c(Cc2c(O)c(cc3ccccc23)C(=O)O)c1O", "OC(=O)c1ccc2ccccc2c1O", "CNCC(O)C(O)C(O)C(O)CO"),
    *("OS(=O)(=O)c1ccc2ccccc2c1", "NC(CO)(CO)CO", "CCN(CC)CC", "C1CCC(CC1)NC1CCCCC1"),
    *("CO", "CCO", "CC(C)O", "CS(C)=O", "C1COCCO1"),
)


def normalize_smiles(smiles: str, as_written: bool) -> tuple[str, Chem.Mol, int]:
    """Like `normalization.normalize_smiles`, but keeps only the largest organic fragment that is no counter-ion."""
    molecule = parse_smiles(smiles, perceive_large=True)
    if as_written or not may_have_ions(smiles):
        return smiles, molecule, 0
    normalizer, counter_ions = _build_standardizers()
    fragments = Chem.GetMolFrags(build_disconnector().Disconnect(Chem.MolFromSmiles(smiles)), asMols=True)

    def rank_fragment(fragment: Chem.Mol) -> tuple[tuple[int, ...], str, str]:
        neutral = UNCHARGER.uncharge(normalizer.normalize(fragment))
        before, after = Chem.MolToSmiles(fragment), Chem.MolToSmiles(neutral)
        after = after if before == after or is_valid_smiles(after) else before  # ferrocene's rings have no neutral form
        if len(fragments) == 1:
            return (), after, before
        is_organic = fragment.HasSubstructMatch(Chem.MolFromSmarts("[#6]"))
        is_counter_ion = Chem.MolToSmiles(neutral, isomericSmiles=False) in counter_ions
        return (is_organic, not is_counter_ion, fragment.GetNumHeavyAtoms()), after, before

    _, after, before = max(map(rank_fragment, fragments))
    flags = STRIPPED * (len(fragments) > 1) | NEUTRALIZED * (before != after)
    return (after, parse_smiles(after, perceive_large=True), flags) if flags else (smiles, molecule, 0)


@cache
def _build_standardizers() -> tuple[standardize.Normalizer, set[str]]:
    oxide_rule = "oxides\t[S,P;+1:1]-[O-:2]>>[*+0:1]=[O+0:2]\n"
    normalizer = standardize.NormalizerFromData(oxide_rule, standardize.CleanupParameters())
    return normalizer, set(map(Chem.CanonSmiles, COUNTER_IONS))
