import pytest

from starcast.app.tabular.answer_labels import detect_label

NAMES_BY_LABEL = {
    "Pros: ": """
        pros|PROS|review.pros|Positive_Review|benefitsReview|likes|Strengths|Vorteile|Points forts
        |Les plus|Ventajas|Lo mejor|Pro|Punti di forza|Pluspunten|Prós|Pontos positivos
        |What did you like most?|Q3. What went well?|What do you like best about the product?
        |Was hat Ihnen gut gefallen?|Qu'avez-vous aimé ?|¿Qué le gustó más?|Cosa ti è piaciuto?
        |Wat vond u goed?|Do que você mais gostou?""",
    "Cons: ": """
        cons|Negative_Review|side_effects|sideEffectsReview|dislikes|Weaknesses|Nachteile|Kontra
        |Inconvénients|Points faibles|Contras|Lo peor|Contro|Minpunten|Desvantagens
        |What didn't you like?|What did you like least?|What do you dislike?|What went wrong?
        |Was hat Ihnen nicht gefallen?|Qu'avez-vous le moins aimé ?|¿Qué no le gustó?
        |Cosa non ti è piaciuto?|Wat vond u minder goed?|Do que você não gostou?""",
    "To improve: ": """
        improvements|advice_to_management|Suggestions|Verbesserungsvorschläge|À améliorer
        |How can we improve?|What could we do better?|What would you like us to improve?
        |What could be improved?|Was können wir besser machen?|¿Qué podemos mejorar?
        |Cosa possiamo migliorare?|Wat kan beter?|O que podemos melhorar?""",
    "": """
        notes|comments|Q7|position|consent|product|Pros and cons|What did you like or dislike?
        |How did you like your stay?|How good was the food?|Wie gut war der Service?
        |Is there anything else you would like to tell us?|What else would you like to share?
        |Experiencia con el servicio|Pourquoi cette note ?|Why did you give this score?
        |Negotiation|Was the food good?|What was your stay like?
        |What is it like to work here?|What was it like staying with us?
        |Any other comments or suggestions?|Feedback / Suggestions|Comentarios y sugerencias""",
}


@pytest.mark.parametrize("expected", NAMES_BY_LABEL)
def test_detect_label_maps_names_and_questions_to_roles(expected):
    names = [name.strip() for name in NAMES_BY_LABEL[expected].split("|")]
    assert [name for name in names if detect_label(name) != expected] == []
